// Undoes enter.hpp.

#if defined(__clang__) && (defined(__x86_64__) || defined(__aarch64__))
#pragma float_control(pop)
#elif defined(__clang__) && defined(__FAST_MATH__)
#pragma clang fp reassociate(on)
#if __clang_major__ >= 18
#pragma clang fp reciprocal(on)
#endif
#endif

#pragma GCC diagnostic pop

#pragma pop_macro("min")
#pragma pop_macro("max")
#pragma pop_macro("abs")
#pragma pop_macro("round")
#pragma pop_macro("word")
#pragma pop_macro("small")
