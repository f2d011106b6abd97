/* The paper's training loop as a careful C programmer writes it: every candidate scored in full,
   loops laid out for the vectoriser (libmvec exp), repeated candidates skipped.
   A yardstick for speed only: it starts from flat weights. Prints microseconds, distinct
   candidates and cost, each per transition. Both delays must be at least 2.
   gcc -Ofast -march=native -DFEATURES=256 paper_loop.c -o paper_loop -lm && ./paper_loop 200000 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifndef FEATURES
#define FEATURES 64
#endif
#ifndef WAREHOUSE_DELAY
#define WAREHOUSE_DELAY 2
#endif
#ifndef STORE_DELAY
#define STORE_DELAY 2
#endif
#ifndef DEMAND_MEAN
#define DEMAND_MEAN 5
#endif
#ifndef DEMAND_STD
#define DEMAND_STD 14
#endif
#ifndef LOWEST_LEVEL
#define LOWEST_LEVEL 200
#endif
/* The state: the warehouse's slots up to ORDER, then K stores' stock for each slot from ON to NEW. */
enum { K = 10, L = FEATURES, ORDER = WAREHOUSE_DELAY, ON = ORDER + 1, DUE = ON + K,
       NEW = ON + K * STORE_DELAY, N = NEW + K };
static double C[N][L], A[L][L], Bi[L][L], b[L], w[L], z[L], ph[L], pn[L];
static double uniform(void) { return (random() + .5) / 2147483648.; }
static double normal(void) { return sqrt(-2 * log(uniform())) * cos(6.283185307179586 * uniform()); }

static void features(const double *y, double *restrict out) {
    double d[L] = {0};
    for (int j = 0; j < N; j++)
        for (int l = 0; l < L; l++) d[l] += (y[j] - C[j][l]) * (y[j] - C[j][l]);
    for (int l = 0; l < L; l++) out[l] = exp(-d[l] / (2 * 80. * 80.));
    out[0] = 1;
}

static double ship(const double *x, double level, double *a) {
    double need = 0;
    for (int i = 0; i < K; i++) {
        double gap = level;
        for (int j = ON; j < NEW; j += K) gap -= x[j + i];
        need += a[i] = fmax(0, gap);
    }
    while (need > x[0]) {
        int n = 0;
        for (int i = 0; i < K; i++) n += a[i] > 0;
        double cut = fmax(1, floor((need - x[0]) / n));
        for (int i = 0; i < K; i++) { double d = fmin(fmin(a[i], cut), need - x[0]); a[i] -= d; need -= d; }
    }
    return need;
}

int main(int argc, char **argv) {
    int T = argc > 1 ? atoi(argv[1]) : 100000;
    double x[N] = {150}, y[N], best_y[N], f[L], u[L], v[L], g = 0, total = 0;
    for (int j = 0; j < N; j++)
        for (int l = 0; l < L; l++) C[j][l] = j == 0 ? 100 + 50 * normal() : j < ON ? 75 + 25 * normal() : 8 + 8 * normal();
    for (int l = 0; l < L; l++) Bi[l][l] = 10;
    w[0] = 130000;
    long candidates = 0;
    clock_t start = clock();
    for (int t = 0; t < T; t++) {
        double best = 1e300, last_need = -1;
        for (int level = 0; level <= 45; level += 5) {
            memcpy(y, x, sizeof x);
            double need = ship(x, level, y + NEW), last_order = -1;
            if (need == last_need) continue;
            last_need = need;
            y[0] -= need;
            double position = 0;
            for (int j = 0; j < ORDER; j++) position += y[j];
            for (int up_to = LOWEST_LEVEL; up_to <= LOWEST_LEVEL + 100; up_to += 10) {
                y[ORDER] = fmin(100, fmax(0, up_to - position));
                if (y[ORDER] == last_order) continue;
                last_order = y[ORDER];
                candidates++;
                features(y, f);
                double s = 0;
                for (int l = 0; l < L; l++) s += f[l] * w[l];
                if (s < best) { best = s; memcpy(best_y, y, sizeof y); memcpy(pn, f, sizeof f); }
            }
        }
        if (t) {
            double den = 1;
            for (int i = 0; i < L; i++) {
                double s = 0;
                z[i] = .99 * .8 * z[i] + ph[i];
                for (int j = 0; j < L; j++) { s += A[i][j] * w[j]; A[i][j] += z[i] * (.99 * pn[j] - ph[j]); }
                v[i] = s + b[i];
                b[i] += z[i] * g;
            }
            for (int i = 0; i < L; i++) {
                double s = 0, q = 0;
                for (int j = 0; j < L; j++) { s += Bi[i][j] * ph[j]; q += Bi[i][j] * v[j]; }
                u[i] = s; den += s * ph[i]; w[i] += q;
            }
            for (int i = 0; i < L; i++) { double r = u[i] / den; for (int j = 0; j < L; j++) Bi[i][j] -= r * u[j]; }
        }
        memcpy(ph, pn, sizeof ph);
        memcpy(x, best_y, sizeof x);
        int unmet = 0, waiting = 0;
        g = 0;
        for (int i = 0; i < K; i++) {
            double d = fmax(0, rint(DEMAND_MEAN + DEMAND_STD * normal())), sold = fmin(d, x[ON + i]);
            unmet += d - sold;
            x[ON + i] += x[DUE + i] - sold;
            for (int j = DUE; j < NEW; j += K) x[j + i] = x[j + K + i];
            x[NEW + i] = 0;
            g += 3 * x[ON + i];
        }
        for (int i = 0; i < unmet; i++) waiting += uniform() < .8;
        double special = fmin(x[0], waiting);
        x[0] += x[1] - special;
        for (int j = 1; j < ORDER; j++) x[j] = x[j + 1];
        x[ORDER] = 0;
        total += g += 3 * x[0] + 60 * (unmet - special);
    }
    printf("%.4f %.2f %.0f\n", 1e6 * (clock() - start) / CLOCKS_PER_SEC / T, (double)candidates / T, total / T);
}
