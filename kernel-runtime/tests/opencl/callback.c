// Stands in front of the OpenCL loader as a driver that reports errors through the context's
// callback alone: what waits for a failed user event runs as if it had completed. Like OpenCL 1.2
// it has no CL_QUEUE_PROPERTIES_ARRAY, and it reports that refusal through the callback too.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

enum { CL_COMPLETE = 0, CL_INVALID_VALUE = -30, CL_QUEUE_PROPERTIES_ARRAY = 0x1098 };

typedef void Notify(const char *message, const void *details, size_t bytes, void *data);
static Notify *notify;
static void *notify_data;

#define LOADER(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static void report(const char *message) {
  if (notify) notify(message, NULL, 0, notify_data);
}

void *clCreateContext(const void *properties, unsigned count, void **devices, Notify *callback, void *data, int *status) {
  notify = callback, notify_data = data;
  return LOADER(clCreateContext)(properties, count, devices, NULL, NULL, status);
}

int clSetUserEventStatus(void *event, int status) {
  if (status < 0) report("CL_OUT_OF_RESOURCES in a command\n");
  return LOADER(clSetUserEventStatus)(event, CL_COMPLETE);
}

int clGetCommandQueueInfo(void *queue, unsigned name, size_t capacity, void *value, size_t *size) {
  if (name == CL_QUEUE_PROPERTIES_ARRAY) return report("no such property"), CL_INVALID_VALUE;
  return LOADER(clGetCommandQueueInfo)(queue, name, capacity, value, size);
}
