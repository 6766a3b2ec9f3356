// One machine vector of float or double, over GCC/Clang vector extensions. See vec.pxd.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif
#endif

// X86(op_ps) names the intrinsic of the native width.
#if defined(FASTCLUST_VECTOR_BYTES)
#elif defined(__AVX512F__)
#define FASTCLUST_VECTOR_BYTES 64
#define X86(op) _mm512_##op
#elif defined(__AVX2__)
#define FASTCLUST_VECTOR_BYTES 32
#define X86(op) _mm256_##op
#elif defined(__x86_64__)
#define FASTCLUST_VECTOR_BYTES 16
#define X86(op) _mm_##op
#else
#define FASTCLUST_VECTOR_BYTES 16
#ifdef __aarch64__
#define NEON
#endif
#endif

#define PRIMITIVE inline __attribute__((always_inline))
#define BY_TYPE(for_float, for_double) \
    if constexpr (sizeof(T) == 4) return {for_float}; else return {for_double}

// Internal linkage, or one instruction set's copy could serve another's caller.
namespace {

constexpr int VECTOR_BYTES = FASTCLUST_VECTOR_BYTES;
#if FASTCLUST_VECTOR_BYTES == 64 || defined(NEON)
constexpr int REGISTERS = 32;
#else
constexpr int REGISTERS = 16;
#endif

template <int N> struct Literal { char size[N]; };

template <class T, int BYTES> struct Native { typedef T type __attribute__((vector_size(BYTES))); };
template <class T, int BYTES = VECTOR_BYTES> using Raw = typename Native<T, BYTES>::type;
template <class T> using Bits = Raw<std::conditional_t<sizeof(T) == 4, int32_t, int64_t>>;
template <class T> constexpr int LANES = VECTOR_BYTES / sizeof(T);

template <class T> struct Mask {
    Bits<T> v;
    PRIMITIVE Mask operator&(Mask o) const { return {v & o.v}; }
    PRIMITIVE Mask operator|(Mask o) const { return {v | o.v}; }
    PRIMITIVE Mask operator~() const { return {~v}; }
};

template <class T> struct Vec {
    Raw<T> v;
    PRIMITIVE Vec operator+(Vec o) const { return {v + o.v}; }
    PRIMITIVE Vec operator-(Vec o) const { return {v - o.v}; }
    PRIMITIVE Vec operator*(Vec o) const { return {v * o.v}; }
    PRIMITIVE Vec operator/(Vec o) const { return {v / o.v}; }
};

template <class R> PRIMITIVE R load_raw(const void* p) {
    R r;
    std::memcpy(&r, p, sizeof r);
    return r;
}

template <class T> PRIMITIVE Vec<T> load(const T* p) { return {load_raw<Raw<T>>(p)}; }
template <class T> PRIMITIVE Vec<T> splat(T x) { return {x - Raw<T>{}}; }

// A typed store, unlike memcpy, tells the compiler that no pointer or count was overwritten.
template <class T> PRIMITIVE void store(T* p, Vec<T> a) {
    typedef T Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));
    *(Unaligned*)p = a.v;
}

template <class T> PRIMITIVE Vec<double> widen(const T* p) {
#if defined(X86) && FASTCLUST_VECTOR_BYTES > 16  // GCC would convert in two halves
    if constexpr (sizeof(T) == 4) return {X86(cvtps_pd)(load_raw<Raw<T, VECTOR_BYTES / 2>>(p))};
#endif
    return {__builtin_convertvector(load_raw<Raw<T, LANES<double> * sizeof(T)>>(p), Raw<double>)};
}

template <class T> PRIMITIVE void store_integers(int32_t* p, Vec<T> a) {
    typedef int32_t Integers __attribute__((vector_size(4 * LANES<T>), aligned(4)));
    *(Integers*)p = __builtin_convertvector(a.v, Integers);
}

template <class T> PRIMITIVE Vec<T> muladd(Vec<T> a, Vec<T> b, Vec<T> c) {
#if defined(X86) && defined(__FMA__)
    BY_TYPE(X86(fmadd_ps)(a.v, b.v, c.v), X86(fmadd_pd)(a.v, b.v, c.v));
#elif defined(NEON)
    BY_TYPE(vfmaq_f32(c.v, a.v, b.v), vfmaq_f64(c.v, a.v, b.v));
#else
    return a * b + c;
#endif
}

template <class T> PRIMITIVE Vec<T> root(Vec<T> a) {
#ifdef X86
    BY_TYPE(X86(sqrt_ps)(a.v), X86(sqrt_pd)(a.v));
#else
    for (int i = 0; i < LANES<T>; i++) a.v[i] = std::sqrt(a.v[i]);
    return a;
#endif
}

template <class T> PRIMITIVE Mask<T> less(Vec<T> a, Vec<T> b) { return {(Bits<T>)(a.v < b.v)}; }

template <class T> PRIMITIVE Mask<T> is_number(Vec<T> a) { return {(Bits<T>)(a.v == a.v)}; }

template <class T> PRIMITIVE Vec<T> where(Mask<T> m, Vec<T> a, Vec<T> b) {
    return {m.v ? a.v : b.v};
}

template <class T> PRIMITIVE Vec<T> minimum(Vec<T> a, Vec<T> b) {
#ifdef X86
    BY_TYPE(X86(min_ps)(a.v, b.v), X86(min_pd)(a.v, b.v));
#else
    return {a.v < b.v ? a.v : b.v};
#endif
}

template <class T> PRIMITIVE Vec<T> maximum(Vec<T> a, Vec<T> b) {
#ifdef X86
    BY_TYPE(X86(max_ps)(a.v, b.v), X86(max_pd)(a.v, b.v));
#else
    return {a.v > b.v ? a.v : b.v};
#endif
}

// Adding this to a whole number leaves the number, plus the exponent's bias, in the low bits.
template <class T> constexpr int MANTISSA = sizeof(T) == 4 ? 23 : 52;
template <class T> constexpr T BIASED = T(1LL << MANTISSA<T>) + (sizeof(T) == 4 ? 127 : 1023);
template <class T> using Unsigned = Raw<std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>;

template <class T> PRIMITIVE Vec<T> binary_exponent(Vec<T> a) {
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 64
    BY_TYPE(_mm512_getexp_ps(a.v), _mm512_getexp_pd(a.v));
#else
    Unsigned<T> unit = (Unsigned<T>)splat(T(1LL << MANTISSA<T>)).v;
    return {(Raw<T>)((Unsigned<T>)a.v >> MANTISSA<T> | unit) - BIASED<T>};
#endif
}

template <class T> PRIMITIVE Vec<T> times_two_to(Vec<T> a, Vec<T> n) {
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 64
    BY_TYPE(_mm512_scalef_ps(a.v, n.v), _mm512_scalef_pd(a.v, n.v));
#else
    return {a.v * (Raw<T>)((Unsigned<T>)(n.v + BIASED<T>) << MANTISSA<T>)};
#endif
}

// Integer comparisons have a shorter latency and more ports; SSE2 and 64-bit lanes lack some.
template <class T> constexpr bool ORDER_AS_INTEGERS = sizeof(T) == 4 && VECTOR_BYTES > 16;

template <class T> PRIMITIVE Mask<T> less_positive(Vec<T> a, Vec<T> b) {
    if constexpr (ORDER_AS_INTEGERS<T>) return {(Bits<T>)a.v < (Bits<T>)b.v};
    else return less(a, b);
}

template <class T> PRIMITIVE Vec<T> minimum_positive(Vec<T> a, Vec<T> b) {
    Bits<T> x = (Bits<T>)a.v, y = (Bits<T>)b.v;
    if constexpr (ORDER_AS_INTEGERS<T>) return {(Raw<T>)(x < y ? x : y)};
    else return minimum(a, b);
}

template <class T> PRIMITIVE Vec<T> maximum_positive(Vec<T> a, Vec<T> b) {
    Bits<T> x = (Bits<T>)a.v, y = (Bits<T>)b.v;
    if constexpr (ORDER_AS_INTEGERS<T>) return {(Raw<T>)(x > y ? x : y)};
    else return maximum(a, b);
}

template <class T> PRIMITIVE unsigned lane_bits(Mask<T> m) {
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 64
    if constexpr (sizeof(T) == 4) return _mm512_movepi32_mask((__m512i)m.v);
    else return _mm512_movepi64_mask((__m512i)m.v);
#elif defined(X86)
    if constexpr (sizeof(T) == 4) return X86(movemask_ps)((Raw<T>)m.v);
    else return X86(movemask_pd)((Raw<T>)m.v);
#elif defined(NEON)
    if constexpr (sizeof(T) == 4) return vaddvq_u32((uint32x4_t)(m.v & Bits<T>{1, 2, 4, 8}));
    else return vaddvq_u64((uint64x2_t)(m.v & Bits<T>{1, 2}));
#else
    unsigned bits = 0;
    for (int i = 0; i < LANES<T>; i++) bits |= m.v[i] & (1u << i);
    return bits;
#endif
}

// Clang has only the first of these builtins, and GCC before 12 only the second.
#if defined(__clang__)
#define SHUFFLE(T, a, b, indices) __builtin_shufflevector(a, b, indices)
#else
#define SHUFFLE(T, a, b, indices) __builtin_shuffle(a, b, Bits<T>{indices})
#endif

template <int STEP, class T, int... I>
PRIMITIVE T fold(Raw<T> a, std::integer_sequence<int, I...> lanes) {
    if constexpr (STEP == LANES<T>) return a[0];
    else return fold<STEP * 2, T>(a + SHUFFLE(T, a, a, (I ^ STEP)...), lanes);
}

template <class T> PRIMITIVE T total(Vec<T> a) {
    return fold<1, T>(a.v, std::make_integer_sequence<int, LANES<T>>{});
}

template <int STEP, class T, int... I>
PRIMITIVE Vec<T> fold_minimum(Vec<T> a, std::integer_sequence<int, I...> lanes) {
    if constexpr (STEP == 0) return a;
    else return fold_minimum<STEP / 2>(minimum(a, {SHUFFLE(T, a.v, a.v, (I ^ STEP)...)}), lanes);
}

template <class T> PRIMITIVE Vec<T> least(Vec<T> a) {
    return fold_minimum<LANES<T> / 2>(a, std::make_integer_sequence<int, LANES<T>>{});
}

PRIMITIVE void prefetch_far(const void* p) { __builtin_prefetch(p, 0, 2); }

template <class T> PRIMITIVE Vec<float> narrow(const T* p) {
    typedef T Wide __attribute__((vector_size(LANES<float> * sizeof(T)), aligned(sizeof(T))));
    return {__builtin_convertvector(*(const Wide*)p, Raw<float>)};
}

PRIMITIVE void store_shorts(uint16_t* p, Vec<float> a) {
    typedef uint16_t Shorts __attribute__((vector_size(VECTOR_BYTES / 2), aligned(2)));
    *(Shorts*)p = __builtin_convertvector(__builtin_convertvector(a.v, Bits<float>), Shorts);
}

PRIMITIVE Vec<float> load_shorts(const uint16_t* p) {
    auto shorts = load_raw<Raw<uint16_t, VECTOR_BYTES / 2>>(p);
#if defined(X86) && FASTCLUST_VECTOR_BYTES > 16  // GCC would convert in two halves
    auto words = (Bits<float>)X86(cvtepu16_epi32)((Raw<long long, VECTOR_BYTES / 2>)shorts);
#else
    auto words = __builtin_convertvector(shorts, Bits<float>);
#endif
    return {__builtin_convertvector(words, Raw<float>)};
}

// Lanes of 32-bit integers, or of four bytes each. They travel in a Vec<float>.
PRIMITIVE Vec<float> splat_word(int32_t word) { return {(Raw<float>)(word - Bits<float>{})}; }

PRIMITIVE Vec<float> words_to_floats(Vec<float> a) {
    return {__builtin_convertvector((Bits<float>)a.v, Raw<float>)};
}

PRIMITIVE Vec<float> pack_bytes(const Vec<float>* a) {
    auto low = [&](int i) { return (Raw<uint32_t>)a[i].v & 255; };
    return {(Raw<float>)(low(0) | low(1) << 8 | low(2) << 16 | low(3) << 24)};
}

// Instructions that only some CPUs of a build have are in assembly. An intrinsic would need a
// flag that lets the compiler use them in the rest of the module too.
#if __clang_major__ >= 19 || __GNUC__ >= 11  // older ones cannot detect or assemble them all
#define RECENT_COMPILER
#endif
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 64
#define HAS_BYTE_DOT __builtin_cpu_supports("avx512vnni")
#define BYTE_DOT_RATE 4
PRIMITIVE Vec<float> dot_bytes(Vec<float> a, const int32_t* words, int i, Vec<float> sums, int) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.v) : "v"(a.v), "v"(splat_word(words[i]).v));
    return sums;
}
#elif defined(X86) && FASTCLUST_VECTOR_BYTES == 32
#define HAS_BYTE_DOT 1
#ifdef RECENT_COMPILER
#define BYTE_DOT_RATE (__builtin_cpu_supports("avxvnni") ? 4 : 2)
#else
#define BYTE_DOT_RATE 2
#endif
PRIMITIVE Vec<float> dot_bytes(
    Vec<float> a, const int32_t* words, int i, Vec<float> sums, int rate
) {
    Vec<float> b = splat_word(words[i]);
    if (rate == 4) {  // without the prefix, the assembler takes AVX-512's encoding
        asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.v) : "x"(a.v), "x"(b.v));
        return sums;
    }
    __m256i pairs = _mm256_maddubs_epi16((__m256i)a.v, (__m256i)b.v);
    // GCC would keep each sum twice, as floats and as integers, and run out of registers.
    asm("vpaddw %1, %0, %0" : "+x"(sums.v) : "x"(pairs));
    return sums;
}
#elif defined(NEON) && (defined(__ARM_FEATURE_DOTPROD) || \
    (defined(__linux__) && defined(RECENT_COMPILER) && !defined(__ARM_FEATURE_SVE)))
#ifdef __ARM_FEATURE_DOTPROD  // as on every Mac
#define HAS_BYTE_DOT 1
#define ALLOW_SDOT ""
#else
#define HAS_BYTE_DOT ((getauxval(AT_HWCAP) & 1 << 20) != 0)  // HWCAP_ASIMDDP
#define ALLOW_SDOT ".arch armv8.4-a\n\t"  // for the rest of the file, so it would forbid SVE
#endif
#define BYTE_DOT_RATE 4
#define BYTE_DOT_IS_SIGNED 1
PRIMITIVE Vec<float> dot_bytes(Vec<float> a, const int32_t* words, int i, Vec<float> sums, int) {
    auto four = load_raw<Bits<float>>(words);  // one load serves the calls for all four
#define SDOT(I) \
    asm(ALLOW_SDOT "sdot %0.4s, %1.16b, %2.4b[" #I "]" : "+w"(sums.v) : "w"(a.v), "w"(four))
    if (i == 0) SDOT(0); else if (i == 1) SDOT(1); else if (i == 2) SDOT(2); else SDOT(3);
    return sums;
}
#else
#define HAS_BYTE_DOT 0
#define BYTE_DOT_RATE 4
PRIMITIVE Vec<float> dot_bytes(Vec<float>, const int32_t*, int, Vec<float> sums, int) {
    return sums;
}
#endif
#ifndef BYTE_DOT_IS_SIGNED
#define BYTE_DOT_IS_SIGNED 0
#endif

PRIMITIVE Vec<float> add_halves(Vec<float> halves, Vec<float> sums) {
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 32
    auto both = (Bits<float>)_mm256_madd_epi16((__m256i)halves.v, _mm256_set1_epi16(1));
#else
    auto low = (Bits<float>)((Raw<uint32_t>)halves.v << 16);
    auto both = (low >> 16) + ((Bits<float>)halves.v >> 16);
#endif
    return {(Raw<float>)(both + (Bits<float>)sums.v)};
}

// Interleaves the low or high halves of each 16 bytes of a and b.
template <int HIGH, class T, int... I>
PRIMITIVE Raw<T> zip(Raw<T> a, Raw<T> b, std::integer_sequence<int, I...>) {
    constexpr int Q = 16 / sizeof(T);
    return SHUFFLE(T, a, b, (I / Q * Q + I % Q / 2 + HIGH * Q / 2 + I % 2 * LANES<T>)...);
}

// 16 bytes from each of rows[0], rows[Q], rows[2 Q] and so on, side by side.
template <class T> PRIMITIVE Raw<T> load_pieces(const T* const* rows, std::ptrdiff_t column) {
    constexpr int Q = 16 / sizeof(T);
    auto piece = [&](int i) { return load_raw<Raw<float, 16>>(rows[i * Q] + column); };
#if defined(X86) && FASTCLUST_VECTOR_BYTES == 64
    __m512 a = _mm512_insertf32x4(_mm512_castps128_ps512(piece(0)), piece(1), 1);
    return (Raw<T>)_mm512_insertf32x4(_mm512_insertf32x4(a, piece(2), 2), piece(3), 3);
#elif defined(X86) && FASTCLUST_VECTOR_BYTES == 32
    return (Raw<T>)_mm256_insertf128_ps(_mm256_castps128_ps256(piece(0)), piece(1), 1);
#else
    Raw<float, 16> pieces[VECTOR_BYTES / 16];
    for (int i = 0; i < VECTOR_BYTES / 16; i++) pieces[i] = piece(i);
    return load_raw<Raw<T>>(pieces);
#endif
}

template <class T>
PRIMITIVE void load_columns(const T* const* rows, std::ptrdiff_t column, Vec<T>* out) {
    constexpr std::make_integer_sequence<int, LANES<T>> lanes{};
    Raw<T> a = load_pieces(rows, column), b = load_pieces(rows + 1, column);
    if constexpr (sizeof(T) == 4) {
        Raw<T> c = load_pieces(rows + 2, column), d = load_pieces(rows + 3, column);
        out[2].v = zip<0, T>(zip<1, T>(a, c, lanes), zip<1, T>(b, d, lanes), lanes);
        out[3].v = zip<1, T>(zip<1, T>(a, c, lanes), zip<1, T>(b, d, lanes), lanes);
        a = zip<0, T>(a, c, lanes);
        b = zip<0, T>(b, d, lanes);
    }
    out[0].v = zip<0, T>(a, b, lanes);
    out[1].v = zip<1, T>(a, b, lanes);
}

}  // namespace
