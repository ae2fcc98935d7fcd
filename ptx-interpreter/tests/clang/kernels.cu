// Kernels for clang to compile, without CUDA's headers. main.rs has the same functions in Rust.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE static __attribute__((device))

typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float float4 __attribute__((ext_vector_type(4)));

DEVICE u32 thread() { return __nvvm_read_ptx_sreg_tid_x(); }
DEVICE u32 position() { return __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + thread(); }

template <typename T, typename U> DEVICE void integers(T x, T y, T *out) {
  U ux = x, uy = y, amount = uy & (8 * sizeof(T) - 1);
  *out++ = ux + uy;
  *out++ = ux - uy;
  *out++ = ux * uy;
  *out++ = -ux;
  *out++ = (x & y) ^ ~(x | 0x55);
  *out++ = ux << amount;
  *out++ = ux >> amount;
  *out++ = x >> amount;
  *out++ = x < y ? x : y;
  *out++ = ux > uy ? ux : uy;
  *out++ = x < 0 ? -ux : ux;
  *out++ = ux / (uy | 1);
  *out++ = ux % (uy | 2);
  *out++ = __builtin_popcountll(ux);
  *out++ = (signed char)(ux >> 3);
  *out++ = (x <= y) + 2 * (ux >= uy) + 4 * (x != y);
}

KERNEL integers32(const int *x, const int *y, int *out) {
  integers<int, u32>(x[position()], y[position()], out + 16 * position());
}

KERNEL integers64(const i64 *x, const i64 *y, i64 *out) {
  integers<i64, u64>(x[position()], y[position()], out + 16 * position());
}

#define FLOATS(name, T, Other, suffix)                                                             \
  KERNEL name(const T *xs, const T *ys, T *out) {                                                  \
    T x = xs[position()], y = ys[position()];                                                      \
    out += 16 * position();                                                                        \
    *out++ = x + y;                                                                                \
    *out++ = x - y;                                                                                \
    *out++ = x * y;                                                                                \
    *out++ = x / y;                                                                                \
    *out++ = __builtin_fma##suffix(x, x, y);                                                       \
    *out++ = __builtin_sqrt##suffix(x);                                                            \
    *out++ = __builtin_fmin##suffix(x, y) + 0;                                                     \
    *out++ = __builtin_fmax##suffix(x, y) + 0;                                                     \
    *out++ = __builtin_floor##suffix(x);                                                           \
    *out++ = __builtin_rint##suffix(x);                                                            \
    *out++ = __builtin_trunc##suffix(x);                                                           \
    *out++ = (Other)x / (Other)y;                                                                  \
    *out++ = x > -2e9 && x < 2e9 ? (int)x ^ 1 : 0;                                                 \
    *out++ = x > 0 && x < 1e19 ? (u64)x ^ 1 : 0;                                                   \
    *out++ = (x < y) + 2 * (x != y) + 4 * (x == y);                                                \
    *out++ = !(x <= y) + 2 * (x != x);                                                             \
  }
FLOATS(floats32, float, double, f)
FLOATS(floats64, double, float, )

DEVICE __attribute__((noinline)) u32 collatz(u32 n) {
  u32 steps = 0;
  for (; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
  return steps;
}

KERNEL calls(const unsigned char *n, short *steps, u32 *total) {
  u32 own = collatz(n[position()]);
  steps[position()] = -own;
  __nvvm_atom_add_gen_i((int *)total, own);
}

// Reverses the vectors of a block of 64, and sums their lanes over each half of a warp.
KERNEL cooperate(const float4 *in, float4 *reversed, float *sums) {
  __attribute__((shared)) float4 staged[64];
  staged[thread()] = in[position()];
  __syncthreads();
  float4 own = reversed[position()] = staged[63 - thread()];
  float sum = own.x + own.w;
  u32 half = 0xffffu << (thread() & 16);
  for (int distance = 8; distance; distance /= 2) sum += __nvvm_shfl_sync_bfly_f32(half, sum, distance, 31);
  __nvvm_bar_warp_sync(half);
  sums[position()] = sum;
}
