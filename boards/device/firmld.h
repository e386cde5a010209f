/* What C and C++ firmware can ask of the board that firmld links it with.
 * Names are spelt as in the board, with _ for -. Each macro is a declaration at file scope. */
#ifndef FIRMLD_H
#define FIRMLD_H

#ifdef __cplusplus
#define FIRMLD_EXTERN extern "C"
#else
#define FIRMLD_EXTERN extern
#endif

/* firmld_init_NAME() copies and zeroes a bank that has init = "call". */
#define FIRMLD_BANK(name) FIRMLD_EXTERN void firmld_init_##name(void)

/* __partition_NAME_start and __partition_NAME_end, and the same for reserved ranges and regions. */
#define FIRMLD_PARTITION(name) FIRMLD_EXTERN char __partition_##name##_start[], __partition_##name##_end[]
#define FIRMLD_RESERVED(name) FIRMLD_EXTERN char __reserved_##name##_start[], __reserved_##name##_end[]
#define FIRMLD_REGION(name) FIRMLD_EXTERN char __region_##name##_start[], __region_##name##_end[]

/* FIRMLD_STAMP(NAME); defines the place of a stamp that has at = "NAME", in one source file, and FIRMLD_SHA256_STAMP that
 * of a hash. FIRMLD_READ_STAMP(NAME, 0) is its first word. Read in any other way, the compiler may fold it to the 0 that
 * it has before the link. */
#define FIRMLD_STAMP_OF(name, words) \
    FIRMLD_EXTERN const __UINT32_TYPE__ name[words]; \
    __attribute__((used, section(".rodata." #name))) const __UINT32_TYPE__ name[words] = {0}
#define FIRMLD_STAMP(name) FIRMLD_STAMP_OF(name, 1)
#define FIRMLD_SHA256_STAMP(name) FIRMLD_STAMP_OF(name, 8)
#define FIRMLD_READ_STAMP(name, word) (((const volatile __UINT32_TYPE__ *)(name))[word])

/* FIRMLD_EXPORTS(name, FIRMLD_EXPORT(function), FIRMLD_EXPORT(variable)); is a table of what a host offers to its
 * modules. The loader takes it through Export::table. */
struct firmld_export {
    const char *name;
    const void *address;
};
#define FIRMLD_EXPORT(symbol) {#symbol, (const void *)&symbol}
#define FIRMLD_EXPORTS(name, ...) \
    FIRMLD_EXTERN const struct firmld_export name[]; \
    const struct firmld_export name[] = {__VA_ARGS__, {0, 0}}

FIRMLD_EXTERN char __heap_start[], __heap_end[], __stack_limit[], __stack[];

#endif
