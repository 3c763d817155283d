/* An ELF file's symbols and segments. Parses users' files: for helpers only. Addresses are the file's own. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct image;

struct image_symbol {
    const char *name;
    uint64_t address, size;
    bool defined, function;
};

/* NULL unless fd is an x86-64 ELF file. */
struct image *image_open(int fd);
void image_close(struct image *image);

/* From the dynamic table and, unless stripped, the full one. */
const struct image_symbol *image_symbols(const struct image *image, size_t *count);
/* NULL if the file neither defines nor imports it. */
const struct image_symbol *image_find(const struct image *image, const char *name);
/* 0 unless the file defines it. */
uint64_t image_address(const struct image *image, const char *name);
/* Where the dynamic linker stores the symbol's real address, or 0. */
uint64_t image_slot(const struct image *image, const char *name);
bool image_is_library(const struct image *image);
bool image_is_dynamic(const struct image *image);

struct image_segment {
    uint64_t address, offset, size;
};

/* The segment of code that holds an address; size 0 if none does. */
struct image_segment image_code_at(const struct image *image, uint64_t address);
/* The largest writable segment. */
struct image_segment image_data(const struct image *image);
/* The file's bytes, to be freed; NULL if they are not all there. */
uint8_t *image_read(const struct image *image, uint64_t offset, size_t size);
/* Of the function that starts at an address, from the unwind tables; 0 if none starts there. */
uint64_t image_function_size(const struct image *image, uint64_t address);
