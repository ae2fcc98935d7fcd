// A whole BIOS: enters protected mode and jumps to the kernel's PVH entry.
// INFO, INITRD and ENTRY are guest physical addresses, defined on the command line.

#define BASE 0xf0000
#define INITRD_SIZE (INFO + 72)

.code16
start:
  cli
  lgdtl %cs:gdtr
  mov $0x11, %eax
  mov %eax, %cr0
  ljmpl $8, $BASE + flat

.code32
flat:
  mov $16, %ax
  mov %ax, %ds
  mov %ax, %es
  mov %ax, %ss

  // Bochs reads a RAM image into one run of host memory, but hands that memory out in order of
  // first use. Touching the image's pages in order puts each where it belongs.
  mov $INFO, %ebx
  mov INITRD_SIZE, %ecx
  add $INITRD, %ecx
touch:
  mov (%ebx), %eax
  add $4096, %ebx
  cmp %ecx, %ebx
  jb touch

  mov $INFO, %ebx
  mov $ENTRY, %eax
  jmp *%eax

.p2align 3
gdt:
  .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
gdtr:
  .word gdtr - gdt - 1
  .long BASE + gdt

// The reset vector.
.org 0xfff0
.code16
  ljmp $0xf000, $start
.org 0x10000
