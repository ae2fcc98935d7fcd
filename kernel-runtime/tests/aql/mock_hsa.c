// A stand-in HSA runtime, compiled against the real headers. It has a CPU and three GPUs, and a
// command processor that answers each read of a register with the register's address.
// A misuse aborts the test.

#define _GNU_SOURCE
#include <assert.h>
#include <hsa/hsa_ext_amd.h>
#include <hsa/hsa_ven_amd_aqlprofile.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

enum { CPU = 1, FIRST_GPU, SECOND_GPU, UNKNOWN_GPU };
enum { GROUP_POOL = 1, RESERVED_POOL, KERNARG_POOL, HOST_POOL, DEVICE_POOL };
enum { RING_SIZE = 4, MAX_ALLOCATIONS = 16, PAGE = 4096 };

typedef hsa_ext_amd_aql_pm4_packet_t packet_t;

static struct {
  char *start;
  size_t size;
  uint64_t pool, reachable_by;
} allocations[MAX_ALLOCATIONS];
static packet_t ring[RING_SIZE];
static hsa_queue_t queue = {.base_address = ring, .size = RING_SIZE};
static uint64_t queue_agent, read_index, write_index;
static int live, profiling;
static const char *fault = "";

#define FAULT(name) (strcmp(fault, name) == 0)
#define MAY_FAIL if (FAULT(__func__)) return HSA_STATUS_ERROR
#define ANSWER(type, answer) return *(type *)value = (answer), HSA_STATUS_SUCCESS
#define COUNT(change) return live += (change), HSA_STATUS_SUCCESS

// Makes the named function fail, or else is "no gpu", "no access", "stall", "full",
// "old firmware" or "device ring".
void mock_fault(const char *name) { fault = name; }
// Counts starts, allocations, signals and queues that have not been undone.
int mock_live(void) { return live; }

static int find(uint64_t address) {
  for (int i = 0; i < MAX_ALLOCATIONS; i++)
    if (address - (uint64_t)allocations[i].start < allocations[i].size) return i;
  abort();
}

static uint32_t *reach(const uint32_t *halves, uint64_t pool) {
  uint64_t address = halves[0] | (uint64_t)halves[1] << 32;
  assert(allocations[find(address)].reachable_by == queue_agent);
  assert(allocations[find(address)].pool == pool);
  return (uint32_t *)address;
}

static void run(packet_t *packet) {
  uint32_t words[16];
  memcpy(words, packet, sizeof words);
  assert(profiling && (packet->header & 0xff) == HSA_PACKET_TYPE_VENDOR_SPECIFIC);
  uint32_t *pm4 = reach(&words[2], HOST_POOL), *end = pm4 + (words[4] & 0xfffff);
  for (; pm4 < end; pm4 += (pm4[0] >> 16 & 0x3fff) + 2) {
    assert(pm4[0] >> 30 == 3);
    int copies_register_to_memory = (pm4[0] >> 8 & 0xff) == 0x40 && (pm4[1] & 0xf0f) == 0x500;
    if (copies_register_to_memory) *reach(&pm4[4], KERNARG_POOL) = pm4[2];
  }
  assert(pm4 == end);
  --*(hsa_signal_value_t *)packet->completion_signal.handle;
  packet->header = HSA_PACKET_TYPE_INVALID;
}

hsa_status_t hsa_init(void) { MAY_FAIL; COUNT(1); }
hsa_status_t hsa_shut_down(void) { assert(live == 1); COUNT(-1); }
hsa_status_t hsa_status_string(hsa_status_t status, const char **value) {
  ANSWER(const char *, "as arranged");
}
hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *value) {
  ANSWER(uint64_t, 1000000000);
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
  for (uint64_t agent = CPU; agent <= (FAULT("no gpu") ? CPU : UNKNOWN_GPU); agent++)
    visit((hsa_agent_t){agent}, data);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *value) {
  switch ((int)attribute) {
  case HSA_AGENT_INFO_NAME:
    strncpy(value, agent.handle == UNKNOWN_GPU ? "gfx803" : "gfx942", 64);
    return HSA_STATUS_SUCCESS;
  case HSA_AGENT_INFO_DEVICE:
    ANSWER(hsa_device_type_t, agent.handle == CPU ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
  case HSA_AGENT_INFO_QUEUE_MIN_SIZE: ANSWER(uint32_t, RING_SIZE);
  case HSA_AMD_AGENT_INFO_UCODE_VERSION: ANSWER(uint32_t, FAULT("old firmware") ? 185 : 186);
  case HSA_AMD_AGENT_INFO_NUM_XCC: ANSWER(uint32_t, 6);
  case HSA_AMD_AGENT_INFO_NUM_SHADER_ENGINES: ANSWER(uint32_t, 24);
  case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: ANSWER(uint32_t, 228);
  case HSA_AMD_AGENT_INFO_NUM_SHADER_ARRAYS_PER_SE: ANSWER(uint32_t, 1);
  case HSA_AMD_AGENT_INFO_NEAREST_CPU: ANSWER(hsa_agent_t, (hsa_agent_t){CPU});
  }
  abort();
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
  for (uint64_t pool = GROUP_POOL; pool <= DEVICE_POOL; pool++)
    if (agent.handle == CPU ? pool != DEVICE_POOL : pool < KERNARG_POOL || pool == DEVICE_POOL)
      visit((hsa_amd_memory_pool_t){pool}, data);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool,
                                          hsa_amd_memory_pool_info_t attribute, void *value) {
  switch (attribute) {
  case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
    ANSWER(int, pool.handle == GROUP_POOL ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
  case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED: ANSWER(bool, pool.handle != RESERVED_POOL);
  case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
    ANSWER(uint32_t, pool.handle == KERNARG_POOL ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                                                 : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED);
  default: abort();
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void *value) {
  ANSWER(int, FAULT("no access") ? HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED
                                 : HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags,
                                          void **start) {
  MAY_FAIL;
  int i = 0;
  while (allocations[i].size) assert(++i < MAX_ALLOCATIONS);
  assert(pool.handle >= KERNARG_POOL && size % PAGE == 0);
  *start = allocations[i].start = memset(aligned_alloc(PAGE, size), 0xcc, size);
  allocations[i].size = size;
  allocations[i].pool = pool.handle;
  allocations[i].reachable_by = 0;
  COUNT(1);
}

hsa_status_t hsa_amd_memory_pool_free(void *start) {
  allocations[find((uint64_t)start)].size = 0;
  free(start);
  COUNT(-1);
}

hsa_status_t hsa_amd_agents_allow_access(uint32_t count, const hsa_agent_t *agents,
                                         const uint32_t *flags, const void *start) {
  MAY_FAIL;
  allocations[find((uint64_t)start)].reachable_by = agents[0].handle;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_fill(void *start, uint32_t value, size_t count) {
  MAY_FAIL;
  assert(count * sizeof value == allocations[find((uint64_t)start)].size);
  while (count--) ((uint32_t *)start)[count] = value;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size) {
  MAY_FAIL;
  memcpy(to, from, size);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_signal_create(hsa_signal_value_t initial, uint32_t count,
                               const hsa_agent_t *consumers, hsa_signal_t *signal) {
  MAY_FAIL;
  signal->handle = (uint64_t)memcpy(malloc(sizeof initial), &initial, sizeof initial);
  COUNT(1);
}
hsa_status_t hsa_signal_destroy(hsa_signal_t signal) { free((void *)signal.handle); COUNT(-1); }

// A ring in the GPU's memory is write-combining: a store may reach the GPU at once, or not until
// the next sfence. To see that, the thread is single-stepped from claiming a slot to the doorbell.
static packet_t *volatile claimed, fenced;
static volatile int header_overtook_body;

#ifdef __x86_64__
static void after_instruction(int signal, siginfo_t *info, void *context) {
  enum { TRAP_FLAG = 0x100, HEADER_BYTES = 4 };
  greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  registers[REG_EFL] = claimed ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
  if (!claimed) return;
  if (claimed->header != HSA_PACKET_TYPE_INVALID)
    header_overtook_body |= memcmp((char *)claimed + HEADER_BYTES, (char *)&fenced + HEADER_BYTES,
                                   sizeof fenced - HEADER_BYTES);
  if (strncmp((const char *)registers[REG_RIP], "\x0f\xae\xf8", 3) == 0) fenced = *claimed;
}
#endif

static void watch_fences(packet_t *slot) {
  claimed = slot;
  fenced = *slot;
#ifdef __x86_64__
  sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = after_instruction, .sa_flags = SA_SIGINFO},
            NULL);
  raise(SIGTRAP);
#endif
}

static uint64_t rung;
void hsa_signal_store_screlease(hsa_signal_t doorbell, hsa_signal_value_t index) {
  assert(doorbell.handle == queue.doorbell_signal.handle && index + 1 == write_index);
  packet_t *watched = claimed;
  claimed = NULL;
  assert(!header_overtook_body);
  assert(!watched || memcmp(watched, &fenced, sizeof fenced) == 0);
  rung = index + 1;
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t condition,
                                             hsa_signal_value_t compare, uint64_t timeout,
                                             hsa_wait_state_t state) {
  while (!FAULT("stall") && read_index < rung) run(&ring[read_index++ % RING_SIZE]);
  return *(hsa_signal_value_t *)signal.handle;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type,
                              void (*callback)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_size, uint32_t group_size, hsa_queue_t **created) {
  MAY_FAIL;
  for (int i = 0; i < RING_SIZE; i++) ring[i].header = HSA_PACKET_TYPE_INVALID;
  queue_agent = queue.doorbell_signal.handle = agent.handle;
  *created = &queue;
  COUNT(1);
}
hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) { rung = read_index = write_index; COUNT(-1); }

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t *queue) {
  return FAULT("full") ? write_index - RING_SIZE : read_index;
}
uint64_t hsa_queue_load_write_index_scacquire(const hsa_queue_t *queue) { return write_index; }
uint64_t hsa_queue_cas_write_index_scacq_screl(const hsa_queue_t *queue, uint64_t expected,
                                               uint64_t value) {
  assert(expected == write_index);
  write_index = value;
  if (FAULT("device ring")) watch_fences(&ring[expected % RING_SIZE]);
  return expected;
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable) {
  MAY_FAIL;
  profiling = enable;
  return HSA_STATUS_SUCCESS;
}
