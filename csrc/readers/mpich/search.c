#include "search.h"
#include <elf.h>

enum { PAGE = 4096, MAX_LIBRARY = 1 << 29, MAX_SEARCHED = 1 << 26 };
enum { MAX_GAP = 1 << 21 }; /* Between two segments. */
/* No variable is at the anchor's own address. */
enum { NOT_THERE = 0 };

/* Takes the segments of the ELF file that is loaded at `base`, if one of them holds the anchor. */
static bool take_segments(struct mpich *mpich, uint64_t base)
{
    Elf64_Ehdr file;
    if (memcmp(&(int32_t){mpich_int(mpich, base, 0)}, ELFMAG, SELFMAG) != 0 ||
        !mq_read(mpich->reader, base, sizeof file, &file) || file.e_phnum > 64)
        return false;
    int count = 0, limit = (int)(sizeof mpich->segments / sizeof *mpich->segments);
    uint64_t bias = 0;
    bool holds_anchor = false;
    struct mpich_segment sealed = {0};
    for (uint64_t i = 0; i < file.e_phnum && count < limit; i++) {
        Elf64_Phdr header;
        mq_read(mpich->reader, base + file.e_phoff + i * sizeof header, sizeof header, &header);
        if (header.p_type == PT_GNU_RELRO)
            sealed = (struct mpich_segment){bias + header.p_vaddr, bias + header.p_vaddr + header.p_memsz,
                                            false, false};
        if (header.p_type != PT_LOAD)
            continue;
        if (count == 0)
            bias = base - (header.p_vaddr - header.p_offset);
        uint64_t start = bias + header.p_vaddr;
        uint64_t size = header.p_memsz < MAX_SEARCHED ? header.p_memsz : MAX_SEARCHED;
        mpich->segments[count++] =
            (struct mpich_segment){start, start + size, header.p_flags & PF_W, header.p_flags & PF_X};
        holds_anchor |= mpich->anchor - start < size;
    }
    /* What the loader seals holds no variable, but thousands of pointers, which a search would follow. */
    for (struct mpich_segment *segment = mpich->segments; segment < mpich->segments + count; segment++)
        if (segment->writable && sealed.start <= segment->start && segment->start < sealed.end)
            segment->start = sealed.end < segment->end ? sealed.end : segment->end;
    mpich->segment_count = holds_anchor ? count : 0;
    return holds_anchor;
}

/* The ELF header is some pages below any of the library's symbols. Code is nearer to it than data is. */
static void find_segments(struct mpich *mpich)
{
    if (mpich->segment_count >= 0)
        return;
    mpich->segment_count = 0;
    uint64_t code = mq_symbol(mpich->reader, "PMPI_Init");
    uint64_t start = code && mpich->anchor - code < MAX_LIBRARY ? code : mpich->anchor;
    start -= start % PAGE;
    for (uint64_t below = 0, gap = 0; below < MAX_LIBRARY && below <= start && gap <= MAX_GAP;
         below += PAGE) {
        uint64_t faults = mpich->reader->faults;
        if (take_segments(mpich, start - below))
            return;
        gap = mpich->reader->faults == faults ? 0 : gap + PAGE;
    }
}

static uint64_t search_segments(struct mpich *mpich, const struct mpich_variable *variable)
{
    find_segments(mpich);
    for (int i = 0; i < mpich->segment_count; i++) {
        const struct mpich_segment *segment = &mpich->segments[i];
        if (!segment->writable)
            continue;
        for (uint64_t address = segment->start & ~(uint64_t)7; address < segment->end; address += 8) {
            if (mq_exhausted(mpich->reader))
                return 0;
            if (variable->is_at(mpich, address))
                return address;
        }
    }
    return 0;
}

uint64_t mpich_find_variable(struct mpich *mpich, const struct mpich_variable *variable)
{
    uint64_t address = variable->symbol ? mq_symbol(mpich->reader, variable->symbol) : 0;
    if (address)
        return variable->is_at(mpich, address) ? address : 0;
    uint64_t offset;
    if (mq_recall(mpich->provider, variable->name, &offset)) {
        if (offset == NOT_THERE)
            return 0;
        if (variable->is_at(mpich, mpich->anchor + offset))
            return mpich->anchor + offset;
    }
    address = search_segments(mpich, variable);
    if (address)
        mq_remember(mpich->provider, variable->name, address - mpich->anchor);
    else if (variable->is_optional && mpich->phase == MQ_PHASE_RUNNING)
        mq_remember(mpich->provider, variable->name, NOT_THERE);
    return address;
}

/* Some linkers give constants a segment of their own, and others put them with the code. */
static bool holds_constants(const struct mpich *mpich, const struct mpich_segment *segment)
{
    for (int i = 0; i < mpich->segment_count && segment->executable; i++)
        if (!mpich->segments[i].writable && !mpich->segments[i].executable)
            return false;
    return !segment->writable;
}

void mpich_find_texts(struct mpich *mpich, struct mpich_text *texts, size_t count)
{
    enum { OVERLAP = 64 }; /* No text is longer, so none is split between two pieces. */
    char bytes[16 * PAGE];
    find_segments(mpich);
    for (int i = 0; i < mpich->segment_count; i++) {
        const struct mpich_segment *segment = &mpich->segments[i];
        uint64_t total = holds_constants(mpich, segment) ? segment->end - segment->start : 0;
        for (uint64_t done = 0; done < total; done += sizeof bytes - OVERLAP) {
            size_t size = total - done < sizeof bytes ? (size_t)(total - done) : sizeof bytes;
            mq_read(mpich->reader, segment->start + done, size, bytes);
            for (struct mpich_text *text = texts; text < texts + count; text++) {
                const char *found = text->address ? NULL : memmem(bytes, size, text->bytes, text->length);
                if (found)
                    text->address = segment->start + done + (uint64_t)(found - bytes);
            }
        }
    }
}
