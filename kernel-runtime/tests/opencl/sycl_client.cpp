// A SYCL program's side of sharing queues with a pool, behind a C interface for sycl.rs. It has no
// kernels, so any C++ compiler builds it. An exception ends the test, as nothing catches it.
#include <sycl/backend/opencl.hpp>
#include <sycl/sycl.hpp>

constexpr auto opencl = sycl::backend::opencl;

extern "C" {

sycl::queue *client_create(bool in_order) noexcept {
  if (in_order) return new sycl::queue{sycl::cpu_selector_v, sycl::property::queue::in_order{}};
  return new sycl::queue{sycl::cpu_selector_v};
}

// A SYCL queue over an OpenCL one, which must be in the context of `beside`.
sycl::queue *client_adopt(cl_command_queue native, const sycl::queue *beside) noexcept {
  return new sycl::queue{sycl::make_queue<opencl>(native, beside->get_context())};
}

void client_destroy(sycl::queue *queue) noexcept { delete queue; }

cl_context client_native_context(const sycl::queue *queue) noexcept {
  return sycl::get_native<opencl>(queue->get_context());
}

cl_command_queue client_native_queue(const sycl::queue *queue) noexcept {
  return sycl::get_native<opencl>(*queue);
}

void *client_allocate(const sycl::queue *queue, size_t bytes) noexcept {
  return sycl::malloc_host(bytes, *queue);
}

void client_copy(sycl::queue *queue, void *to, const void *from, size_t bytes) noexcept {
  queue->memcpy(to, from, bytes);
}

void client_wait(sycl::queue *queue) noexcept { queue->wait_and_throw(); }
}
