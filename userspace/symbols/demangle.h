/* Symbols as programmers know them. The demangler is a parser of users' text: call it in helpers only. */
#pragma once

/* C++ and Rust names without their parameters, and Fortran's as module::procedure. The caller frees it. */
char *demangle(const char *symbol);
