// QR by Householder's reflections, with the signs that LAPACK chooses.

#include "teams.cuh"

// The norm of elements that are `step` apart, scaled so that no square overflows.
template <typename T>
WF_DEVICE Real<T> norm_of(const T *x, int count, int step) {
    Real<T> largest = 0, sum = 0;
    for (int i = 0; i < count; i++) {
        Real<T> size = magnitude(x[i * step]);
        if (size > largest || size != size) largest = size;
    }
    for (int i = 0; i < count && largest != 0; i++) {
        T part = over_real(x[i * step], largest);
        sum += real_of(part * conjugate(part));
    }
    return largest * sqrt(sum);
}

// x -= tau v v* x. The first element of v stands for 1.
template <typename T>
WF_DEVICE void reflect(T *x, int x_step, const T *v, int v_step, int count, T tau) {
    if (is_zero(tau)) return;
    T sum = x[0];
    for (int i = 1; i < count; i++) sum = multiply_add(conjugate(v[i * v_step]), x[i * x_step], sum);
    sum = -(tau * sum), x[0] = x[0] + sum;
    for (int i = 1; i < count; i++) x[i * x_step] = multiply_add(v[i * v_step], sum, x[i * x_step]);
}

// x is m x n, and q is m x inner. A thread reflects whole columns.
template <int SIZE, typename T>
WF_DEVICE void qr(int64_t count, T *q, T *r, T *taus, T *spare, const T *x, int m, int n, int inner) {
    Team<SIZE, T> team;
    int64_t item = team.item();
    if (item >= count) return;
    int steps = min(m, n);
    q += item * m * inner, r += item * inner * n, taus += item * steps, x += item * m * n;
    T *a = team.room(m * n, spare + item * m * n);
    TEAM_EACH(i, 0, m * n) a[i] = x[i];
    for (int k = 0; k < steps; k++) {
        team.meet();
        T *v = a + k * n + k, head = *v;
        Real<T> tail = norm_of(v + n, m - k - 1, n);
        bool is_done = tail == 0 && imag_of(head) == 0;
        T beta = is_done ? head : as<T>(-copysign(hypot(magnitude(head), tail), real_of(head)));
        T tau = is_done ? T{} : over_real(beta - head, real_of(beta));
        team.meet();
        if (!team.rank()) *v = beta, taus[k] = tau;
        if (!is_done) TEAM_EACH(i, 1, m - k) v[i * n] = divide(v[i * n], head - beta);
        team.meet();
        TEAM_EACH(j, 1, n - k) reflect(v + j, n, v, n, m - k, conjugate(tau));
    }
    team.meet();
    TEAM_PAIRS(i, 0, inner, j, 0, n) r[i * n + j] = j < i ? T{} : a[i * n + j];
    TEAM_EACH(j, 0, inner) {
        for (int i = 0; i < m; i++) q[i * inner + j] = as<T>(i == j ? 1 : 0);
        for (int k = steps - 1; k >= 0; k--)
            if (k <= j) reflect(q + k * inner + j, inner, a + k * n + k, n, m - k, taus[k]);
    }
}
