// Stands in front of the OpenCL loader and adds cl_khr_priority_hints, which PoCL lacks: devices
// advertise it, and queues remember their hint without passing it on.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

enum { CL_DEVICE_EXTENSIONS = 0x1030, CL_QUEUE_PROPERTIES_ARRAY = 0x1098, MAX_QUEUES = 96 };
static const char EXTENSIONS[] = "cl_khr_icd cl_khr_priority_hints";

static struct { void *queue; uint64_t properties[3]; } created[MAX_QUEUES];
static int count;

#define LOADER(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static int answer(const void *data, size_t bytes, size_t capacity, void *value, size_t *size) {
  if (size) *size = bytes;
  if (value) assert(capacity >= bytes), memcpy(value, data, bytes);
  return 0;
}

int clGetDeviceInfo(void *device, unsigned name, size_t capacity, void *value, size_t *size) {
  if (name == CL_DEVICE_EXTENSIONS) return answer(EXTENSIONS, sizeof EXTENSIONS, capacity, value, size);
  return LOADER(clGetDeviceInfo)(device, name, capacity, value, size);
}

void *clCreateCommandQueueWithProperties(void *context, void *device, const uint64_t *properties, int *status) {
  assert(count < MAX_QUEUES);
  memcpy(created[count].properties, properties, sizeof created[count].properties);
  return created[count++].queue = LOADER(clCreateCommandQueueWithProperties)(context, device, NULL, status);
}

int clGetCommandQueueInfo(void *queue, unsigned name, size_t capacity, void *value, size_t *size) {
  for (int i = 0; i < count && name == CL_QUEUE_PROPERTIES_ARRAY; i++)
    if (created[i].queue == queue)
      return answer(created[i].properties, sizeof created[i].properties, capacity, value, size);
  return LOADER(clGetCommandQueueInfo)(queue, name, capacity, value, size);
}
