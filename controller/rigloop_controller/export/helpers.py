"""The C functions that a header holds if its policy needs them. `$real` is float or double."""

HELPERS = {
    "read": r"""
/* An AVR would copy the tables to its tiny RAM, unless they are kept in flash and read there. */
#if defined(__AVR_HAVE_LPMX__)
#define ${name}_FLASH __attribute__((__progmem__))
static inline $real ${name}_read(const $real *place) {
    $real value;
    __asm__("lpm %A0, Z+\n lpm %B0, Z+\n lpm %C0, Z+\n lpm %D0, Z" : "=&r"(value), "+z"(place));
    return value;
}
#else
#define ${name}_FLASH
static inline $real ${name}_read(const $real *place) { return *place; }
#endif
""",
    "dot": """
static inline $real ${name}_dot($real sum, const $real *table, const $real *terms, int count) {
    for (int i = 0; i < count; i++) sum += ${name}_read(table + i) * terms[i];
    return sum;
}
""",
    "lookup": """
static inline $real ${name}_lookup(const $real *table, int count, $real index) {
    return ${name}_read(table + (index >= 0 && index < ($real)count ? (int)index : 0));
}
""",
    "min": """
/* Unlike fmin, this passes a NaN on. */
static inline $real ${name}_min($real a, $real b) { return a < b || isnan(a) ? a : b; }
""",
    "max": """
/* Unlike fmax, this passes a NaN on. */
static inline $real ${name}_max($real a, $real b) { return a > b || isnan(a) ? a : b; }
""",
}
