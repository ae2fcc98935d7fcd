// A stand-in for libcuda.so.1, compiled against NVIDIA's cuda.h so that its names, signatures and
// constants are the real ones. It poses as CUDA 12.9 with an sm_90 and an sm_80 device.
//
// It is as lazy as the API allows: work runs only when something waits for it, so a missing wait
// gives a wrong result. Misuse aborts. The kernels of gpu_check's own module are the C functions
// below. Any other runs on the ptx-interpreter library, if the JIT was given its text.
// A stream can be captured, and a call that CUDA forbids during a capture fails and invalidates it.
// MOCK_CUDA_NO_DEVICE hides the devices, and MOCK_CUDA_TRACE names a file that lists each call.
#define _GNU_SOURCE
#include <assert.h>
#include <cuda.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { DEVICES = 2, SHARED_LIMIT = 96 << 10, MEMORY_LIMIT = 1 << 30, GREATEST_PRIORITY = -5 };
static const int ARCHITECTURE[DEVICES] = {90, 80};

typedef struct Work Work;
struct Work {
  void (*run)(Work *);
  CUdeviceptr to, from;
  size_t bytes;
  unsigned scalars[2], shape[6];
  CUstream awaited;
  size_t position;
  CUfunction function;
  void *arguments;
  Work *next;
};

typedef struct Allocation {
  struct Allocation *next;
  CUdeviceptr start;
  size_t bytes;
} Allocation;

struct CUctx_st { int device; CUstream streams; Allocation *allocations; };
struct CUstream_st { CUcontext context; int priority; size_t queued, done; Work *head, *tail; CUstream next;
                     CUstreamCaptureStatus capture; int captured; };
struct CUevent_st { CUcontext context; CUstream stream; size_t position; bool captured; };
struct CUfunc_st { CUmodule module; void (*run)(Work *); int dynamic_limit; void *kernel; };
struct CUmod_st { CUcontext context; CUdeviceptr shape; char *text; };

static struct CUctx_st contexts[DEVICES] = {{.device = 0}, {.device = 1}};
static __thread CUcontext stack[8];
static __thread int depth;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int enter(const char *call) {
  pthread_mutex_lock(&mutex);
  static FILE *trace;
  if (!trace && getenv("MOCK_CUDA_TRACE")) trace = fopen(getenv("MOCK_CUDA_TRACE"), "a");
  if (trace) fprintf(trace, "%s\n", call);
  return 0;
}
static void leave(int *) { pthread_mutex_unlock(&mutex); }
#define CALL __attribute__((cleanup(leave))) int held = enter(__func__)
#define NEW(type, ...) memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type))

static CUcontext current(void) {
  assert(depth > 0);
  return stack[depth - 1];
}

// Capture, as another library would begin it: in the global mode, which restricts every thread.

static __thread CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

void mock_begin_capture(CUstream s) { CALL; s->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE, s->captured = 0; }

// A stream that no pool knows.
CUstream mock_foreign_stream(int device) {
  CALL;
  CUcontext context = &contexts[device];
  return context->streams = NEW(struct CUstream_st, .context = context, .next = context->streams);
}

// The number of nodes in the graph, or -1 if the capture was invalidated.
int mock_end_capture(CUstream s) {
  CALL;
  assert(capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  int nodes = s->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE ? s->captured : -1;
  return s->capture = CU_STREAM_CAPTURE_STATUS_NONE, nodes;
}

static bool invalidates(CUstream s) { return s->capture && (s->capture = CU_STREAM_CAPTURE_STATUS_INVALIDATED); }

static bool invalidates_any(CUcontext context) {
  bool any = false;
  for (CUstream s = context->streams; s; s = s->next) any |= invalidates(s);
  return any;
}

#define REFUSE_IF(condition) if (condition) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED
// What cuda.h calls potentially unsafe.
#define UNSAFE REFUSE_IF(capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && \
                         (invalidates_any(&contexts[0]) || invalidates_any(&contexts[1])))

CUresult cuStreamIsCapturing(CUstream s, CUstreamCaptureStatus *status) {
  CALL;
  return assert(s->context), *status = s->capture, CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CALL;
  CUstreamCaptureMode before = capture_mode;
  return capture_mode = *mode, *mode = before, CUDA_SUCCESS;
}

// Memory

static CUdeviceptr allocate(size_t bytes) {
  CUdeviceptr start = (CUdeviceptr)memset(malloc(bytes), 0xab, bytes);
  current()->allocations = NEW(Allocation, current()->allocations, start, bytes);
  return start;
}

static void *live(CUdeviceptr start, size_t bytes) {
  for (int device = 0; device < DEVICES; device++)
    for (Allocation *a = contexts[device].allocations; a; a = a->next)
      if (start >= a->start && start + bytes <= a->start + a->bytes) return (void *)start;
  assert(!"work touched memory that is freed or out of bounds");
}

size_t mock_live_bytes(int device) {
  CALL;
  size_t bytes = 0;
  for (Allocation *a = contexts[device].allocations; a; a = a->next) bytes += a->bytes;
  return bytes;
}

// Work

static void run_until(CUstream stream, size_t position) {
  for (; stream->done < position; stream->done++) {
    Work *work = stream->head;
    stream->head = work->next;
    work->run(work);
    free(work);
  }
}

static CUresult enqueue(CUstream stream, Work value) {
  assert(stream->context == current());
  if (stream->capture) return stream->captured++, CUDA_SUCCESS;
  Work *work = memcpy(malloc(sizeof value), &value, sizeof value);
  *(stream->head ? &stream->tail->next : &stream->head) = work;
  stream->tail = work;
  stream->queued++;
  return CUDA_SUCCESS;
}

static void await(Work *w) { run_until(w->awaited, w->position); }
static void fill(Work *w) { memset(live(w->to, w->bytes), w->scalars[0], w->bytes); }
static void upload(Work *w) { memcpy(live(w->to, w->bytes), (void *)w->from, w->bytes); }
static void download(Work *w) { memcpy((void *)w->to, live(w->from, w->bytes), w->bytes); }
static void copy(Work *w) { memcpy(live(w->to, w->bytes), live(w->from, w->bytes), w->bytes); }

// The kernels of the gpu_check example.

static void step(Work *w) {
  for (size_t i = 0; i < w->scalars[1] && i < (size_t)w->shape[0] * w->shape[3]; i++) {
    unsigned *x = (unsigned *)live(w->to, 4 * (size_t)w->scalars[1]) + i;
    *x = 3 * *x + w->scalars[0];
  }
}

static void reverse(Work *w) {
  unsigned n = w->shape[3], *x = live(w->to, 4 * n), copied[n];
  assert((n - 1) * w->scalars[0] + 4 <= w->bytes);
  memcpy(copied, x, sizeof copied);
  for (unsigned i = 0; i < n; i++) x[i] = copied[n - 1 - i];
}

static void describe(Work *w) { memcpy(live(w->to, sizeof w->shape), w->shape, sizeof w->shape); }

// The interface of ptx-interpreter/src/ffi.rs.

typedef struct { CUdeviceptr start; size_t bytes; } Region;
void *ptx_kernel(const char *text, const char *entry);
void *ptx_arguments(const void *kernel, void **arguments);
void ptx_run(const void *kernel, unsigned blocks, unsigned threads, void *arguments, const Region *regions, size_t count);

static void interpret(Work *w) {
  Allocation *first = w->function->module->context->allocations;
  size_t count = 0;
  for (Allocation *a = first; a; a = a->next) count++;
  Region regions[count], *next = regions;
  for (Allocation *a = first; a; a = a->next) *next++ = (Region){a->start, a->bytes};
  assert(w->shape[1] * w->shape[2] * w->shape[4] * w->shape[5] == 1);
  ptx_run(w->function->kernel, w->shape[0], w->shape[3], w->arguments, regions, count);
}

// Devices and contexts

CUresult cuGetErrorName(CUresult error, const char **name) {
  CALL;
#define NAME(code) if (error == code) return *name = #code, CUDA_SUCCESS
  NAME(CUDA_ERROR_NO_DEVICE); NAME(CUDA_ERROR_OUT_OF_MEMORY); NAME(CUDA_ERROR_INVALID_PTX);
  NAME(CUDA_ERROR_INVALID_IMAGE); NAME(CUDA_ERROR_NOT_FOUND); NAME(CUDA_ERROR_NOT_READY);
  return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuInit(unsigned flags) {
  CALL;
  assert(flags == 0);
  return getenv("MOCK_CUDA_NO_DEVICE") ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) { CALL; return *version = 12090, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { CALL; return *count = DEVICES, CUDA_SUCCESS; }

// A handle differs from its ordinal, to catch one passed for the other.
CUresult cuDeviceGet(CUdevice *device, int ordinal) { CALL; return *device = ~ordinal, CUDA_SUCCESS; }
static int ordinal(CUdevice device) { return assert(~device >= 0 && ~device < DEVICES), ~device; }

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  CALL;
  return snprintf(name, capacity, "Mock GPU %d", ordinal(device)), CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  CALL;
  int architecture = ARCHITECTURE[ordinal(device)];
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *value = architecture / 10, CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *value = architecture % 10, CUDA_SUCCESS;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return *value = SHARED_LIMIT, CUDA_SUCCESS;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  CALL;
  return *context = &contexts[ordinal(device)], CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  CALL;
  assert(depth < 8);
  return stack[depth++] = context, CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) { CALL; return *context = current(), depth--, CUDA_SUCCESS; }
int mock_context_depth(void) { return depth; }

CUresult cuCtxSynchronize(void) {
  CALL;
  REFUSE_IF(invalidates_any(current()));
  for (CUstream s = current()->streams; s; s = s->next) run_until(s, s->queued);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
  CALL;
  return current(), *least = 0, *greatest = GREATEST_PRIORITY, CUDA_SUCCESS;
}

// Streams and events

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
  CALL;
  assert(flags == CU_STREAM_NON_BLOCKING && priority <= 0 && priority >= GREATEST_PRIORITY);
  *stream = NEW(struct CUstream_st, .context = current(), .priority = priority, .next = current()->streams);
  return current()->streams = *stream, CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream s) { CALL; return assert(s->context), s->context = NULL, CUDA_SUCCESS; }
CUresult cuStreamGetCtx(CUstream s, CUcontext *context) { CALL; return *context = s->context, CUDA_SUCCESS; }
CUresult cuStreamGetPriority(CUstream s, int *priority) { CALL; return *priority = s->priority, CUDA_SUCCESS; }

CUresult cuStreamQuery(CUstream s) {
  CALL;
  UNSAFE;
  REFUSE_IF(invalidates(s));
  return s->done < s->queued ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream s) {
  CALL;
  UNSAFE;
  REFUSE_IF(invalidates(s));
  return assert(s->context), run_until(s, s->queued), CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  CALL;
  assert(flags == CU_EVENT_WAIT_DEFAULT);
  return enqueue(stream, (Work){await, .awaited = event->stream, .position = event->position});
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  CALL;
  assert(flags == CU_EVENT_DISABLE_TIMING);
  return *event = NEW(struct CUevent_st, .context = current()), CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  CALL;
  assert(event->context == stream->context);
  if (stream->capture == CU_STREAM_CAPTURE_STATUS_INVALIDATED) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  event->captured = stream->capture;
  return event->stream = stream, event->position = stream->queued, CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent e) { CALL; return free(e), CUDA_SUCCESS; }

CUresult cuEventQuery(CUevent e) {
  CALL;
  UNSAFE;
  REFUSE_IF(e->captured && (invalidates(e->stream), true));
  return e->stream->done < e->position ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent e) {
  CALL;
  UNSAFE;
  REFUSE_IF(e->captured && (invalidates(e->stream), true));
  return run_until(e->stream, e->position), CUDA_SUCCESS;
}

// Buffers

CUresult cuMemAlloc(CUdeviceptr *pointer, size_t bytes) {
  CALL;
  UNSAFE;
  if (bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  return bytes > MEMORY_LIMIT ? CUDA_ERROR_OUT_OF_MEMORY : (*pointer = allocate(bytes), CUDA_SUCCESS);
}

// The memory is forgotten but not reused, so that `live` catches any later use.
CUresult cuMemFree(CUdeviceptr pointer) {
  CALL;
  UNSAFE;
  for (Allocation **a = &current()->allocations; *a; a = &(*a)->next)
    if ((*a)->start == pointer) return *a = (*a)->next, CUDA_SUCCESS;
  assert(!"freed twice, or in the wrong context");
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) {
  CALL;
  return enqueue(stream, (Work){fill, .to = to, .bytes = bytes, .scalars = {byte}});
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  CALL;
  return enqueue(stream, (Work){upload, .to = to, .from = (CUdeviceptr)from, .bytes = bytes});
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL;
  return enqueue(stream, (Work){download, .to = (CUdeviceptr)to, .from = from, .bytes = bytes});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  CALL;
  return enqueue(stream, (Work){copy, .to = to, .from = from, .bytes = bytes});
}

// Modules

// Logs the header and the register limit that it was given, and refuses the word `bogus`. Like
// ptxas, it refuses `shfl.down` under a header of PTX 6.4 and sm_70 or later.
static CUresult compile(const char *text, void *option[CU_JIT_NUM_OPTIONS]) {
  char version[8], target[16];
  int read = sscanf(strstr(text, ".version"), ".version %7s .target %15s", version, target);
  assert(read == 2 && option[CU_JIT_LOG_VERBOSE]);
  const char *bogus = strstr(text, "bogus");
  if (!bogus && strcmp(version, "6.4") >= 0 && atoi(target + strlen("sm_")) >= 70) bogus = strstr(text, "shfl.down");
  if (bogus) {
    int line = 1;
    for (; text < bogus; text++) line += *text == '\n';
    snprintf(option[CU_JIT_ERROR_LOG_BUFFER], (size_t)option[CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES],
             "ptxas application ptx input, line %d; error   : Not a name of any known instruction: 'bogus'", line);
    return CUDA_ERROR_INVALID_PTX;
  }
  snprintf(option[CU_JIT_INFO_LOG_BUFFER], (size_t)option[CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES],
           "PTX %s for %s, register limit %zu", version, target, (size_t)option[CU_JIT_MAX_REGISTERS]);
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count, CUjit_option *options, void **values) {
  CALL;
  void *option[CU_JIT_NUM_OPTIONS] = {0};
  for (unsigned i = 0; i < count; i++) option[options[i]] = values[i];
  enum { ABI_VERSION_AT = 8, CUDA_13_ABI = 8 };
  bool is_cubin = strncmp(image, "\177ELF", 4) == 0;
  if (is_cubin && ((const char *)image)[ABI_VERSION_AT] >= CUDA_13_ABI) return CUDA_ERROR_INVALID_IMAGE;
  // The fake ptxas of the tests writes text for a cubin, which comes with no options.
  CUresult result = is_cubin || count == 0 ? CUDA_SUCCESS : compile(image, option);
  if (result == CUDA_SUCCESS)
    *module = NEW(struct CUmod_st, current(), allocate(6 * sizeof(unsigned)), is_cubin ? NULL : strdup(image));
  return result;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  CALL;
  assert(module->context == current());
  void (*run)(Work *) = !strcmp(name, "step") ? step : !strcmp(name, "reverse") ? reverse
                      : !strcmp(name, "describe") ? describe : module->text ? interpret : NULL;
  void *kernel = run == interpret ? ptx_kernel(module->text, name) : NULL;
  return run ? (*function = NEW(struct CUfunc_st, module, run, 48 << 10, kernel), CUDA_SUCCESS) : CUDA_ERROR_NOT_FOUND;
}

CUresult cuModuleGetGlobal(CUdeviceptr *pointer, size_t *bytes, CUmodule module, const char *name) {
  CALL;
  assert(module->context == current());
  if (strcmp(name, "shape")) return CUDA_ERROR_NOT_FOUND;
  return *pointer = module->shape, *bytes = 6 * sizeof(unsigned), CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  CALL;
  switch (attribute) {
  case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return *value = 512, CUDA_SUCCESS;
  case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return *value = function->run == step ? 64 : 0, CUDA_SUCCESS;
  case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return *value = 16, CUDA_SUCCESS;
  case CU_FUNC_ATTRIBUTE_NUM_REGS: return *value = 10, CUDA_SUCCESS;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  CALL;
  assert(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES && value <= SHARED_LIMIT);
  return function->dynamic_limit = value, CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                        unsigned bz, unsigned shared, CUstream stream, void **arguments, void **extra) {
  CALL;
  assert(function->module->context == current() && !extra && gx && gy && gz);
  if (shared > (unsigned)function->dynamic_limit) return CUDA_ERROR_INVALID_VALUE;
  Work work = {function->run, .to = function->module->shape, .bytes = shared, .shape = {gx, gy, gz, bx, by, bz}};
  if (work.run == interpret) work.function = function, work.arguments = ptx_arguments(function->kernel, arguments);
  else if (work.run != describe) work.to = *(CUdeviceptr *)arguments[0], work.scalars[0] = *(unsigned *)arguments[1];
  if (work.run == step) work.scalars[1] = *(unsigned *)arguments[2];
  return enqueue(stream, work);
}
