"""Vector primitives, and the types that let one source serve every width and precision."""

from libc.stdint cimport int32_t, uint16_t

ctypedef fused real:
    float
    double

cdef extern from "vec.hpp" nogil:
    enum:
        VECTOR_BYTES
        REGISTERS

    cppclass Vec[T]:
        Vec operator+(Vec)
        Vec operator-(Vec)
        Vec operator*(Vec)
        Vec operator/(Vec)

    cppclass Mask[T]:
        Mask operator&(Mask)
        Mask operator|(Mask)
        Mask operator~()

    Vec[T] load[T](const T* p)
    Vec[T] splat[T](T x)
    void store[T](T* p, Vec[T] a)
    Vec[double] widen[T](const T* p)  # as many values as a Vec[double] holds
    void store_integers[T](int32_t* p, Vec[T] a)
    # out[j] gets column + j of one row a lane, for the columns in 16 bytes.
    void load_columns[T](const T** rows, Py_ssize_t column, Vec[T]* out)

    Vec[T] muladd[T](Vec[T] a, Vec[T] b, Vec[T] c)  # a * b + c
    Vec[T] root[T](Vec[T] a)
    Vec[T] minimum[T](Vec[T] a, Vec[T] b)  # b, if either is NaN
    Vec[T] maximum[T](Vec[T] a, Vec[T] b)
    Vec[T] least[T](Vec[T] a)  # the lowest lane's value in every lane
    T total[T](Vec[T] a)  # neighbouring lanes first, then neighbouring pairs, and so on
    Vec[T] binary_exponent[T](Vec[T] a)  # floor(log2 a), for a positive, normal a
    Vec[T] times_two_to[T](Vec[T] a, Vec[T] n)  # for a whole n whose power is a normal number

    Mask[T] less[T](Vec[T] a, Vec[T] b)
    Mask[T] is_number[T](Vec[T] a)
    Vec[T] where[T](Mask[T] m, Vec[T] a, Vec[T] b)
    unsigned lane_bits[T](Mask[T] m)

    # Faster forms that may misorder two negative values, and sort NaN first or last.
    Mask[T] less_positive[T](Vec[T] a, Vec[T] b)
    Vec[T] minimum_positive[T](Vec[T] a, Vec[T] b)
    Vec[T] maximum_positive[T](Vec[T] a, Vec[T] b)

    Vec[float] narrow[T](const T* p)  # as many values as a Vec[float] holds
    Vec[float] load_shorts(const uint16_t* p)
    void store_shorts(uint16_t* p, Vec[float] a)  # rounds down values from 0 to 65535

    # Integer arithmetic, on lanes that travel in a Vec[float].
    const bint HAS_BYTE_DOT
    # The byte products that go into one sum: 4 with an instruction for them, or 2 in plain AVX2.
    const int BYTE_DOT_RATE
    const bint BYTE_DOT_IS_SIGNED  # whether a's bytes are signed (Arm) or unsigned (x86)
    Vec[float] splat_word(int32_t word)
    Vec[float] words_to_floats(Vec[float] a)
    Vec[float] pack_bytes(const Vec[float]* four)  # the lowest byte of each
    # Adds to each lane the four products of a's bytes and the signed ones of words[i]. At rate 2,
    # a's bytes must be under 128, and each 16-bit half of a lane takes its own two, modulo 2^16.
    # Four words must be readable. `i`, below 4, and `rate` should be compile-time constants.
    Vec[float] dot_bytes(Vec[float] a, const int32_t* words, int i, Vec[float] sums, int rate)
    Vec[float] add_halves(Vec[float] halves, Vec[float] sums)  # both signed halves of each lane

    int lowest_bit "__builtin_ctzll"(unsigned long long bits)
    int count_bits "__builtin_popcountll"(unsigned long long bits)
    void prefetch "__builtin_prefetch"(const void* p)
    void prefetch_far(const void* p)  # as far as the second cache

    # A fused argument of these types makes its sizeof a compile-time loop bound.
    ctypedef struct One "Literal<1>":
        pass
    ctypedef struct Two "Literal<2>":
        pass
    ctypedef struct Three "Literal<3>":
        pass
    ctypedef struct Four "Literal<4>":
        pass
    ctypedef struct Most "Literal<(REGISTERS == 32 ? 8 : 6)>":  # pairs of sums held in registers
        pass
