// OnLinRel with δ = 0.1 on Figure 2's problem.
#define DIM 5
#define ARMS 10
#include <math.h>
#include "lanes.h"

static Floats final_regret(Words run, int horizon) {
    Floats theta[DIM + 1], M[DIM][DIM] = {0}, G[DIM][DIM] = {0}, g[DIM] = {0}, regret = ZERO;
    Floats drawn[ARMS * DIM + 2];
    float beta = sqrtf(logf(2.f * horizon * ARMS / 0.1f));
    fill_with_normals(run, ~0u, theta, (DIM + 1) / 2);
    normalise(theta);
    EACH(i, DIM) M[i][i] += 1;
    EACH(round, horizon) {
        fill_with_normals(run, round, drawn, ARMS * DIM / 2 + 1);
        Floats top = ZERO - 1e30f, best = top, played[DIM] = {0}, w[DIM] = {0};
        EACH(arm, ARMS) {
            Floats *z = drawn + arm * DIM, image[DIM];
            normalise(z);
            EACH(i, DIM) {  // G is symmetric, so its lower half will do.
                image[i] = ZERO;
                EACH(j, i) image[i] += G[i][j] * z[j];
                image[i] = 2 * image[i] + G[i][i] * z[i];
            }
            Floats square = dot(image, z), mean = dot(z, theta);
            Floats score = dot(z, g) + beta * root(where(square > 0, square, ZERO));
            EACH(i, DIM) played[i] = where(score > top, z[i], played[i]);
            top = where(score > top, score, top), best = where(mean > best, mean, best);
        }
        Floats mean = dot(played, theta), reward = mean + NOISE * drawn[ARMS * DIM];
        regret += best - mean;
        EACH(i, DIM) EACH(j, DIM) w[j] += played[i] * M[i][j];
        EACH(i, DIM) {
            g[i] += reward * w[i], M[i][i] += 1;
            EACH(j, DIM) M[i][j] -= played[i] * w[j];
            EACH(j, i + 1) G[i][j] += w[i] * w[j];
        }
    }
    return regret;
}
