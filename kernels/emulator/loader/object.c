#include "kernels/emulator/loader/object.h"

#include "base/numeric.h"
#include "kernels/emulator/loader/decoder.h"

#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t bytes;
} Image;

static bool holds(Image image, uint64_t offset, uint64_t bytes) {
    return offset <= image.bytes && bytes <= image.bytes - offset;
}

static bool read_at(Image image, uint64_t offset, void *into, size_t bytes) {
    return holds(image, offset, bytes) && memcpy(into, image.data + offset, bytes);
}

static bool begins_with(Image image, const char *magic) {
    return holds(image, 0, strlen(magic)) && strncmp((const char *)image.data, magic, strlen(magic)) == 0;
}

static bool is_for(Image image, const Target *target) {
    Elf64_Ehdr header;
    return begins_with(image, ELFMAG) && read_at(image, 0, &header, sizeof header) && header.e_machine == EM_AMDGPU &&
           (int)(header.e_flags & 0xFF) == target->elf_machine;
}

/* The format is in clang's documentation of clang-offload-bundler. Empty if no entry is for the target. */
static Image unbundle(Image bundle, const Target *target) {
    enum { MAGIC_BYTES = 24 };
    struct {
        uint64_t offset, bytes, name_bytes;
    } entry;
    uint64_t count = 0, next = MAGIC_BYTES + sizeof count;
    read_at(bundle, MAGIC_BYTES, &count, sizeof count);
    for (; count-- && read_at(bundle, next, &entry, sizeof entry); next += sizeof entry + entry.name_bytes)
        if (holds(bundle, entry.offset, entry.bytes) &&
            is_for((Image){bundle.data + entry.offset, entry.bytes}, target))
            return (Image){bundle.data + entry.offset, entry.bytes};
    return (Image){0};
}

static bool read_segment(Image image, const Elf64_Ehdr *header, int index, Elf64_Phdr *segment) {
    return read_at(image, header->e_phoff + index * sizeof *segment, segment, sizeof *segment) &&
           holds(image, segment->p_offset, segment->p_filesz) &&
           (segment->p_type != PT_LOAD || segment->p_filesz <= segment->p_memsz) &&
           holds((Image){NULL, UINT32_MAX}, segment->p_vaddr, segment->p_memsz);
}

static bool map_segments(CodeObject *object, Image image, const Elf64_Ehdr *header, Heap *heap, Error *error) {
    Elf64_Phdr segment;
    for (int i = 0; i < header->e_phnum; i++) {
        if (!read_segment(image, header, i, &segment))
            return FAIL(error, "its segment %d is cut short", i);
        object->bytes = MAX(object->bytes, segment.p_vaddr + segment.p_memsz);
    }
    if (!(object->memory = heap_allocate(heap, object->bytes, "the code object")))
        return FAIL_NO_MEMORY(error);
    for (int i = 0; i < header->e_phnum && read_segment(image, header, i, &segment); i++) {
        if (segment.p_type == PT_LOAD)
            memcpy(object->memory + segment.p_vaddr, image.data + segment.p_offset, segment.p_filesz);
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            object->code =
                (Code){.base = (uintptr_t)object->memory, .first = segment.p_vaddr, .words = segment.p_filesz / 4};
    }
    return true;
}

static bool read_notes(CodeObject *object, Image notes, Error *error) {
    enum { NT_AMDGPU_METADATA = 32 };
    Elf64_Nhdr note;
    for (uint64_t next = 0; read_at(notes, next, &note, sizeof note); next += ROUND_UP((uint64_t)note.n_descsz, 4)) {
        next += sizeof note + ROUND_UP((uint64_t)note.n_namesz, 4);
        if (note.n_type == NT_AMDGPU_METADATA && holds(notes, next, note.n_descsz) &&
            !metadata_read(notes.data + next, note.n_descsz, &object->kernels, &object->kernel_count, &object->arena,
                           error))
            return false;
    }
    return true;
}

static bool relocate(CodeObject *object, Image table, Error *error) {
    enum { R_AMDGPU_ABS64 = 3, R_AMDGPU_RELATIVE64 = 13 };
    Elf64_Rela entry;
    for (uint64_t next = 0; read_at(table, next, &entry, sizeof entry); next += sizeof entry) {
        uint32_t type = ELF64_R_TYPE(entry.r_info), symbol = ELF64_R_SYM(entry.r_info);
        if ((type != R_AMDGPU_ABS64 && type != R_AMDGPU_RELATIVE64) || symbol >= object->symbol_count ||
            !holds((Image){NULL, object->bytes}, entry.r_offset, sizeof(uint64_t)))
            return FAIL(error, "it has a relocation of type %u that cannot be applied", type);
        uint64_t address = (uintptr_t)object->memory + object->symbols[symbol].st_value + entry.r_addend;
        memcpy(object->memory + entry.r_offset, &address, sizeof address);
    }
    return true;
}

static bool read_section(Image image, const Elf64_Ehdr *header, uint32_t index, Elf64_Shdr *section, Image *content) {
    if (!read_at(image, header->e_shoff + index * sizeof *section, section, sizeof *section))
        return false;
    *content = section->sh_type == SHT_NOBITS ? (Image){image.data, 0}
                                              : (Image){image.data + section->sh_offset, section->sh_size};
    return holds(image, section->sh_offset, content->bytes);
}

/* A linker puts the symbols before the relocations. */
static bool read_sections(CodeObject *object, Image image, const Elf64_Ehdr *header, Error *error) {
    for (int i = 0; i < header->e_shnum; i++) {
        Elf64_Shdr section, linked;
        Image content, names;
        if (!read_section(image, header, i, &section, &content) ||
            !read_section(image, header, section.sh_link, &linked, &names))
            return FAIL(error, "its section %d is cut short", i);
        if (section.sh_type == SHT_DYNSYM) {
            object->symbols = arena_copy(&object->arena, content.data, content.bytes);
            object->names = arena_copy(&object->arena, names.data, names.bytes);
            if (object->arena.failed)
                return FAIL_NO_MEMORY(error);
            object->symbol_count = content.bytes / sizeof(Elf64_Sym);
            object->name_bytes = names.bytes;
        }
        if ((section.sh_type == SHT_NOTE && !read_notes(object, content, error)) ||
            (section.sh_type == SHT_RELA && !relocate(object, content, error)))
            return false;
    }
    return true;
}

Loaded object_load(CodeObject *object, const void *data, size_t bytes, const Target *target, Heap *heap, Error *error) {
    *object = (CodeObject){0};
    Image image = {data, bytes};
    Elf64_Ehdr header;
    if (begins_with(image, "CCOB")) {
        error_format(error, "the emulator lacks compressed bundles; build with --no-offload-compress");
        return LOADED_LACKING;
    }
    if (begins_with(image, "__CLANG_OFFLOAD_BUNDLE__")) {
        image = unbundle(image, target);
    } else if (!begins_with(image, ELFMAG)) {
        error_format(error, "it is neither an ELF file nor an offload bundle");
        return LOADED_INVALID;
    }
    if (!is_for(image, target) || !read_at(image, 0, &header, sizeof header)) {
        error_format(error, "it has no code for %s", target->arch);
        return LOADED_OTHER_ARCH;
    }
    if (!map_segments(object, image, &header, heap, error) || !read_sections(object, image, &header, error))
        return LOADED_INVALID;
    return decoder_read(&object->code, target, &object->arena, error) ? LOADED_WHOLE : LOADED_LACKING;
}

void object_unload(CodeObject *object, Heap *heap) {
    heap_release(heap, object->memory);
    arena_free(&object->arena);
    *object = (CodeObject){0};
}

uint8_t *object_symbol(const CodeObject *object, const char *name, size_t *bytes) {
    for (const Elf64_Sym *symbol = object->symbols; symbol < object->symbols + object->symbol_count; symbol++)
        if (holds((Image){NULL, object->name_bytes}, symbol->st_name, strlen(name) + 1) &&
            memcmp(object->names + symbol->st_name, name, strlen(name) + 1) == 0 &&
            holds((Image){NULL, object->bytes}, symbol->st_value, symbol->st_size)) {
            *bytes = symbol->st_size;
            return object->memory + symbol->st_value;
        }
    return NULL;
}
