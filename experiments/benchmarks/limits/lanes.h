// A run in each of LANES lanes, in GCC's and Clang's vectors.
// A hash has two words. With HASHES_A_PAIR = 1 both become normal draws, and with 2 only the first.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef struct { Floats first, second; } Pair;

#define EACH(i, count) for (int i = 0; i < (count); i++)
#define INLINE static inline __attribute__((always_inline))
static const Floats ZERO;
static const float NOISE = 0.31622777f;

INLINE Floats where(Ints flag, Floats a, Floats b) { return (Floats)(flag & (Ints)a | ~flag & (Ints)b); }

INLINE Floats root(Floats x) {
    EACH(lane, LANES) x[lane] = __builtin_sqrtf(x[lane]);
    return x;
}

INLINE Floats minus_log(Floats x) {
    Ints shifted = (Ints)x - 0x3F3504F3;  // So that the fraction lies from √½ to √2.
    Floats u = (Floats)((shifted & 0x7FFFFF) + 0x3F3504F3), s = (u - 1) / (u + 1), q = s * s;
    Floats power = __builtin_convertvector(shifted >> 23, Floats);
    return -0.69314718f * power - s * (2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7))));
}

// Box and Muller's transform.
INLINE Pair normals_of(Words x, Words y) {
    Floats radius = root(2 * minus_log((Floats)(x >> 9 | 0x3F800000) - 0.99999994f));
    Floats a = 3.14159265f * ((Floats)(y >> 9 | 0x3F800000) - 1.5f), q = a * a;
    Floats sine = a * (1 - q * (1.f / 6 - q * (1.f / 120 - q * (1.f / 5040 - q * (1.f / 362880)))));
    Floats cosine = 1 - q * (.5f - q * (1.f / 24 - q * (1.f / 720 - q * (1.f / 40320 - q * (1.f / 3628800)))));
    return (Pair){radius * sine, (Floats)((Words)(radius * cosine) ^ y << 31)};
}

// Threefry-2x32 with 20 rounds. Up to four hashes take turns, so that none waits for itself.
INLINE void hash(Words run, uint32_t high, uint32_t low, int count, Words *out) {
    static const int turns[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    Words keys[3] = {run, run ^ run, run ^ 0x1BD11BDA}, x[4], y[4];
    EACH(i, count) x[i] = keys[0] + high, y[i] = keys[1] + low + i;
#pragma GCC unroll 20
    EACH(step, 20) {
#pragma GCC unroll 4
        EACH(i, count) {
            x[i] += y[i];
            y[i] = x[i] ^ (y[i] << turns[step % 8] | y[i] >> (32 - turns[step % 8]));
            if (step % 4 < 3) continue;
            x[i] += keys[(step / 4 + 1) % 3], y[i] += keys[(step / 4 + 2) % 3] + step / 4 + 1;
        }
        __asm__ volatile("");
    }
    EACH(i, count) out[2 * i] = x[i], out[2 * i + 1] = y[i];
}

INLINE void fill_with_normals(Words run, uint32_t high, Floats *out, int pairs) {
    int hashes = HASHES_A_PAIR * pairs;
    Words words[2 * hashes];
    EACH(i, hashes / 4) hash(run, high, 4 * i, 4, words + 8 * i);
    if (hashes % 4) hash(run, high, hashes / 4 * 4, hashes % 4, words + hashes / 4 * 8);
    EACH(i, pairs) {
        Pair pair = normals_of(words[HASHES_A_PAIR * 2 * i], words[HASHES_A_PAIR * (2 * i + 1)]);
        out[2 * i] = pair.first, out[2 * i + 1] = pair.second;
    }
}

INLINE Floats dot(const Floats *a, const Floats *b) {
    Floats sum = a[0] * b[0];
#pragma GCC unroll 16
    for (int i = 1; i < DIM; i++) sum += a[i] * b[i];
    return sum;
}

INLINE void normalise(Floats *z) {
    Floats scale = 1 / root(dot(z, z));
    EACH(i, DIM) z[i] *= scale;
}

static Floats final_regret(Words run, int horizon);

// Takes the horizon and the runs. Prints the nanoseconds of a decision, and the mean regret.
int main(int count, char **given) {
    int horizon = atoi(given[1]), runs = atoi(given[2]);
    double total = 0, began = clock();
    for (int first = 0; first < runs; first += LANES) {
        Words run;
        EACH(lane, LANES) run[lane] = first + lane;
        Floats regret = final_regret(run, horizon);
        EACH(lane, LANES) total += regret[lane];
    }
    printf("%f %f\n", (clock() - began) / CLOCKS_PER_SEC * 1e9 / horizon / runs, total / runs);
}
