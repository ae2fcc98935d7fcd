// Has FBGEMM's JIT encode its scalar arithmetic as AVX.
//
// Its rowwise updates mix SSE instructions with 256-bit ones, and Zen 3 stalls for about 100 ns at
// each change. That would flatter us. FBGEMM emits through the asmjit library, so defining one of
// that library's functions here lets us swap each such instruction for its AVX twin.
#include <dlfcn.h>

#include <cstdint>
#include <string>

namespace asmjit::v1_17 {
enum class Arch : uint8_t { X64 = 2 };

struct Operand_ {
  uint32_t signature;
  bool is_register() const { return (signature & 7) == 1; }
};

struct BaseEmitter {
  uint32_t _emitI(uint32_t id, const Operand_&, const Operand_&);
  uint32_t _emitI(uint32_t id, const Operand_&, const Operand_&, const Operand_&);
};

namespace InstAPI {
uint32_t stringToInstId(Arch, const char* name, size_t length);
}

static uint32_t id_of(const std::string& name) {
  return InstAPI::stringToInstId(Arch::X64, name.data(), name.size());
}

uint32_t BaseEmitter::_emitI(uint32_t id, const Operand_& to, const Operand_& from) {
  using Emit = uint32_t (*)(BaseEmitter*, uint32_t, const Operand_&, const Operand_&);
  static const auto emit = reinterpret_cast<Emit>(
      dlsym(RTLD_NEXT, "_ZN6asmjit5v1_1711BaseEmitter6_emitIEjRKNS0_8Operand_ES4_"));
  for (std::string name : {"movss", "addss", "mulss", "divss", "sqrtss"}) {
    if (id != id_of(name)) continue;
    const bool merges = name != "movss" || (to.is_register() && from.is_register());
    return merges ? _emitI(id_of("v" + name), to, to, from) : emit(this, id_of("v" + name), to, from);
  }
  return emit(this, id, to, from);
}
}  // namespace asmjit::v1_17
