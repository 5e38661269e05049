// LinUCB with alpha 1 and ridge 1 on fixed arms. One pass updates and compares their scores.
#define DIM 10
#define ARMS 100
#include "lanes.h"

static Floats final_regret(Words run, int horizon) {
    static Floats features[ARMS + 1][DIM], means[ARMS], estimates[ARMS], squares[ARMS];
    Floats *theta = features[ARMS], inverse[DIM][DIM] = {0}, image[DIM] = {0};
    Floats best = ZERO - 1e30f, regret = ZERO, gain = ZERO, shrink = ZERO;
    fill_with_normals(run, ~0u, *features, (ARMS + 1) * DIM / 2);
    EACH(arm, ARMS + 1) normalise(features[arm]);
    EACH(arm, ARMS) {
        means[arm] = dot(features[arm], theta), estimates[arm] = ZERO, squares[arm] = ZERO + 1;
        best = where(means[arm] > best, means[arm], best);
    }
    EACH(i, DIM) inverse[i][i] += 1;
    EACH(round, horizon) {
        Floats top = ZERO - 1e30f, chosen = ZERO, z[DIM], noise[2], mean, estimate;
        EACH(arm, ARMS) {
            Floats overlap = dot(features[arm], image);
            estimates[arm] += gain * overlap, squares[arm] -= shrink * overlap * overlap;
            Floats score = estimates[arm] + root(squares[arm]);
            chosen = where(score > top, ZERO + (float)arm, chosen), top = where(score > top, score, top);
        }
        EACH(lane, LANES) {
            int arm = chosen[lane];
            mean[lane] = means[arm][lane], estimate[lane] = estimates[arm][lane];
            EACH(i, DIM) z[i][lane] = features[arm][i][lane];
        }
        regret += best - mean;
        EACH(i, DIM) image[i] = dot(inverse[i], z);
        shrink = 1 / (1 + dot(image, z));
        fill_with_normals(run, round, noise, 1);
        gain = shrink * (mean + NOISE * noise[0] - estimate);
        EACH(i, DIM) EACH(j, DIM) inverse[i][j] -= shrink * image[i] * image[j];
    }
    return regret;
}
