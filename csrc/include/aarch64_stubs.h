/* The stubs that linkers put between an aarch64 call and its function. */
#ifndef MPIQUEUES_AARCH64_STUBS_H
#define MPIQUEUES_AARCH64_STUBS_H

#include <stdbool.h>
#include <stdint.h>

enum { AARCH64_STUB_WORDS = 3 }; /* As many as `aarch64_slot_of_stub` looks at. */

/* The `count` bits of an instruction from bit `lowest` up. */
static inline uint32_t aarch64_field(uint32_t word, int lowest, int count)
{
    return word >> lowest & ((1U << count) - 1);
}

static inline uint64_t aarch64_signed_field(uint32_t word, int lowest, int count)
{
    uint64_t sign = UINT64_C(1) << (count - 1);
    return (aarch64_field(word, lowest, count) ^ sign) - sign;
}

/* What the `adrp` at an address yields. Its pages are of 4 KiB, whatever the kernel's are. */
static inline uint64_t aarch64_page(uint32_t word, uint64_t address)
{
    uint64_t pages = aarch64_signed_field(word, 5, 19) << 2 | aarch64_field(word, 29, 2);
    return (address & ~UINT64_C(0xfff)) + (pages << 12);
}

/* The slot of the GOT through which the PLT's stub at an address jumps; 0 for other code. */
static inline uint64_t aarch64_slot_of_stub(const uint32_t words[AARCH64_STUB_WORDS], uint64_t address)
{
    unsigned at = words[0] == 0xd503245f;                       /* bti c */
    bool has_page = (words[at] & 0x9f00001f) == 0x90000010;     /* adrp x16, page */
    bool has_load = (words[at + 1] & 0xffc003ff) == 0xf9400211; /* ldr x17, [x16, offset] */
    if (!has_page || !has_load)
        return 0;
    uint64_t page = aarch64_page(words[at], address + at * sizeof *words);
    return page + sizeof(uint64_t) * aarch64_field(words[at + 1], 10, 12);
}

#endif
