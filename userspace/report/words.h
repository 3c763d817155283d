/* Phrases that findings, notes and tables share. Each result is for use inside one call. */
#pragma once

#include "analysis/names.h"
#include "base/log.h"
#include "base/units.h"
#include "report/report.h"

#define TIME(ns) units_duration((double)(ns)).text
#define BYTES(bytes) units_bytes((double)(bytes)).text
#define COUNT(count) units_count(count).text

/* "74%", but never 0% or 100% for what is not. */
struct units_text words_share(double part, double whole);
/* "1 rank", "4,096 ranks". */
struct name_text words_count(uint64_t count, const char *noun);
/* "MPI_Send, halo.c:88", or "MPI_Send" without a site. */
struct name_text words_call(const struct job *job, uint16_t function, uint32_t site);
/* The least size in a bin of job_size_bin: "0 B", "4 KiB". */
struct units_text words_bin(unsigned bin);
const char *words_misuse(enum misuse_kind kind, bool json);

static inline uint64_t words_bin_bytes(unsigned bin)
{
    return bin ? 1ULL << (bin - 1) : 0;
}

void findings_add(struct findings *findings, const char *kind, struct moment where, const char *format, ...)
    PRINTF_LIKE(4);
/* Adds what the figures leave out. */
void findings_add_notes(struct findings *findings, const struct results *results);
