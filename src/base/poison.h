/* Showing AddressSanitizer the ends of memory that we share out ourselves. In any other build these do nothing. */
#ifndef QD_BASE_POISON_H
#define QD_BASE_POISON_H

#include <stddef.h>

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define QD_POISONS
#endif
#endif

#if defined(QD_POISONS) || defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#define QD_POISON(start, bytes) ASAN_POISON_MEMORY_REGION(start, bytes)
#define QD_UNPOISON(start, bytes) ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#define QD_REDZONE_BYTES ((size_t)16) /* To leave between neighbours. */
#else
#define QD_POISON(start, bytes) ((void)(start), (void)(bytes))
#define QD_UNPOISON(start, bytes) ((void)(start), (void)(bytes))
#define QD_REDZONE_BYTES ((size_t)0)
#endif

#endif
