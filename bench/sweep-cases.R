# The sweep's tasks. Each has the shapes of data that it runs on, our call, the nearest peer's if
# there is one, and any `setup` that is not timed. All are evaluated among the data's variables.

# `n` rows and `p` columns. The signal lies along two directions, whatever `p` is.
simulate_sweep_data <- function(n, p, variant = "plain") {
  set.seed(n + p)
  x <- matrix(rnorm(n * p), n, p, dimnames = list(NULL, paste0("x", seq_len(p))))
  if (variant == "ties") x <- round(x)
  along <- x %*% matrix(rnorm(2 * p), p) / sqrt(p)
  signal <- sin(2 * along[, 1]) + along[, 2] / 2
  frame <- as.data.frame(x)
  if (variant == "levels") frame$site <- factor(sample(rep_len(seq_len(min(n / 5, 100)), n)))
  y <- signal + rnorm(n, sd = 0.3)
  gamma <- (if (variant == "short") 100 else 0.5) / p
  cost <- switch(variant, tiny = 1000, huge = 1e-3, 1)
  list2env(parent = globalenv(), list(
    x = x, u = x[, 1], y = y, frame = frame, d = cbind(frame, y), gamma = gamma, cost = cost,
    lambda = 1 / (2 * cost), l = 1 / sqrt(2 * gamma), two = factor(y > 0),
    five = cut(rank(y), 5), count = rpois(n, exp(signal)), one = x[1, , drop = FALSE],
    life = survival::Surv(rexp(n, exp(signal)), runif(n) < 0.8), row = frame[1, , drop = FALSE]
  ))
}

make_shapes <- function(n, p, variant = "plain") expand.grid(n = n, p = p, variant = variant)

new_task <- function(shapes, call, peer = NULL, setup = NULL) {
  list(
    shapes = shapes, subject = substitute(call), peer = substitute(peer), setup = substitute(setup)
  )
}

broad <- rbind(
  make_shapes(c(50, 3000), c(1, 10, 200)), make_shapes(c(50, 1000), 2000),
  make_shapes(3000, 10, c("ties", "short", "tiny", "huge"))
)
narrow <- rbind(make_shapes(c(50, 1000), c(1, 10)), make_shapes(500, 200))
curves <- rbind(make_shapes(c(50, 5000, 2e5), 1), make_shapes(2e5, 1, "ties"))
framed <- rbind(make_shapes(c(50, 3000), 10, c("plain", "levels")), make_shapes(200, c(200, 2000)))

# Kernel ridge as a careful user writes it in base R.
fit_base_ridge <- function(x, y, gamma, lambda) {
  halves <- rowSums(x^2) / 2
  gram <- exp(2 * gamma * (tcrossprod(x) - outer(halves, halves, "+")))
  diag(gram) <- 1 + lambda
  root <- chol(gram)
  backsolve(root, backsolve(root, y, transpose = TRUE))
}

tune_svm <- function(x, y) {
  e1071::tune.svm(
    x, y,
    gamma = 4^(-2:2) / ncol(x), cost = 4^(-1:3), tunecontrol = e1071::tune.control(cross = 5)
  )
}

fit_krls <- function(x, y, ...) {
  KRLS::krls(x, y, ..., approx = "none", print.level = 0, cat_columns = character())
}

fitting_tasks <- list(
  "Ridge" = new_task(
    broad, fit_ridge(x, y, kernel_gaussian(l), lambda), fit_base_ridge(x, y, gamma, lambda)
  ),
  "Ridge, tuned" = new_task(
    narrow, fit_ridge(x, y), fit_krls(x, y, derivative = FALSE, vcov = FALSE)
  ),
  "Ridge, linear" = new_task(
    make_shapes(c(50, 20000), c(10, 200)), fit_ridge(x, y, kernel_linear()),
    MASS::lm.ridge(y ~ x, lambda = 2^(-10:20))
  ),
  "Ridge, iterative" = new_task(
    make_shapes(5000, c(1, 10, 200)),
    fit_ridge(x, y, kernel_gaussian(l), lambda, solver = "iterative"),
    fit_base_ridge(x, y, gamma, lambda)
  ),
  "Ridge, landmarks" = new_task(
    make_shapes(50000, c(1, 10, 200)), fit_ridge(x, y, kernel_gaussian(l), lambda, landmarks = 300),
    lm.fit(kernlab::kernelMatrix(kernlab::rbfdot(gamma), x, x[1:300, , drop = FALSE]), y)
  ),
  "SVR" = new_task(
    broad, fit_svr(x, y, kernel_gaussian(l), lambda / sd(y)),
    e1071::svm(x, y, cost = cost, gamma = gamma)
  ),
  "SVR, formula" = new_task(
    framed, fit_svr(y ~ ., d, kernel_gaussian(l), lambda / sd(y)),
    e1071::svm(y ~ ., d, gamma = gamma)
  ),
  "SVR, linear" = new_task(
    narrow, fit_svr(x, y, kernel_linear(), lambda / sd(y)), e1071::svm(x, y, kernel = "linear")
  ),
  "SVR, cubic" = new_task(
    narrow, fit_svr(x, y, gamma^3 * kernel_polynomial(3, 1 / gamma), lambda / sd(y)),
    e1071::svm(x, y, kernel = "polynomial", gamma = gamma, coef0 = 1)
  ),
  "SVR, Laplace" = new_task(
    narrow, fit_svr(x, y, kernel_laplace(l), lambda / sd(y)),
    kernlab::ksvm(x, y, kernel = "laplacedot", kpar = list(sigma = 1 / l))
  ),
  "SVR, tuned" = new_task(narrow, fit_svr(x, y), tune_svm(x, y)),
  "SVM" = new_task(
    broad, fit_svm(x, two, kernel_gaussian(l), lambda),
    e1071::svm(x, two, cost = cost, gamma = gamma)
  ),
  "SVM, five classes" = new_task(
    narrow, fit_svm(x, five, kernel_gaussian(l), lambda), e1071::svm(x, five, gamma = gamma)
  ),
  "SVM, tuned" = new_task(narrow, fit_svm(x, two), tune_svm(x, two)),
  "Logistic" = new_task(
    narrow, fit_rkhs(x, two, kernel_gaussian(l), lambda = lambda),
    kernlab::gausspr(x, two, kpar = list(sigma = gamma))
  ),
  "Logistic, tuned" = new_task(narrow, fit_rkhs(x, two), tune_svm(x, two)),
  "Multinomial" = new_task(
    narrow, fit_rkhs(x, five, kernel_gaussian(l), lambda = lambda),
    kernlab::gausspr(x, five, kpar = list(sigma = gamma))
  ),
  "Multinomial, tuned" = new_task(narrow, fit_rkhs(x, five), tune_svm(x, five)),
  "Multinomial, linear" = new_task(
    make_shapes(c(50, 20000), 10), fit_rkhs(x, five, kernel_linear(), lambda = 1),
    nnet::multinom(five ~ x, decay = 1, trace = FALSE)
  ),
  "Quantile" = new_task(
    narrow, fit_rkhs(x, y, kernel_gaussian(l), loss_quantile(0.8), lambda),
    kernlab::kqr(x, y, tau = 0.8, C = cost, kpar = list(sigma = gamma))
  ),
  "Huber, linear" = new_task(
    make_shapes(c(50, 20000), 10), fit_rkhs(x, y, kernel_linear(), loss_huber(0.5), 1),
    MASS::rlm(x, y)
  ),
  "Cox, linear" = new_task(
    make_shapes(c(50, 20000), 10), fit_rkhs(x, life, kernel_linear(), lambda = 1),
    survival::coxph(life ~ survival::ridge(x, theta = 2))
  ),
  "Spline, tuned" = new_task(curves, fit_spline(u, y), smooth.spline(u, y, tol = 1e-9)),
  "Spline, df" = new_task(
    curves, fit_spline(u, y, df = 5), smooth.spline(u, y, df = 5, tol = 1e-9)
  ),
  "Spline, logistic" = new_task(
    curves[1:3, ], fit_spline(u, two), mgcv::bam(two ~ s(u, bs = "cr"), binomial, discrete = TRUE)
  ),
  "Spline, Poisson" = new_task(
    curves[1:3, ], fit_spline(u, count, loss_family(poisson)),
    mgcv::bam(count ~ s(u, bs = "cr"), poisson, discrete = TRUE)
  ),
  "Spline, Cox" = new_task(
    curves[1:2, ], fit_spline(u, life), survival::coxph(life ~ survival::pspline(u, df = 0))
  ),
  "Spline, quantile" = new_task(
    curves[1:2, ], fit_spline(u, y, loss_quantile()), fields::qsreg(u, y)
  ),
  "Thin plate" = new_task(
    make_shapes(c(50, 1000), 2:3), fit_spline(x, y), fields::Tps(x, y, give.warnings = FALSE)
  )
)

method_tasks <- list(
  "Predict SVR" = new_task(broad[1:8, ], predict(fit, x), predict(svm, x), {
    fit <- fit_svr(x, y, kernel_gaussian(l), lambda / sd(y))
    svm <- e1071::svm(x, y, gamma = gamma)
  }),
  "Predict SVR, one row" = new_task(broad[1:8, ], predict(fit, one), predict(svm, one), {
    fit <- fit_svr(x, y, kernel_gaussian(l), lambda / sd(y))
    svm <- e1071::svm(x, y, gamma = gamma)
  }),
  "Predict SVR, one row, formula" = new_task(framed, predict(fit, row), predict(svm, row), {
    fit <- fit_svr(y ~ ., d, kernel_gaussian(l), lambda / sd(y))
    svm <- e1071::svm(y ~ ., d, gamma = gamma)
  }),
  "Probabilities" = new_task(narrow, predict(fit, x, "prob"), predict(svm, x, probability = TRUE), {
    fit <- fit_svm(x, five, kernel_gaussian(l), lambda, folds = 5)
    svm <- e1071::svm(x, five, gamma = gamma, probability = TRUE)
  }),
  "Predict spline, one row" = new_task(curves, predict(fit, 0.5), predict(curve, 0.5), {
    fit <- fit_spline(u, y)
    curve <- smooth.spline(u, y, tol = 1e-9)
  }),
  "Spline's errors" = new_task(
    curves[1:3, ], predict(fit, u, se.fit = TRUE), predict(gam, list(u = u), se.fit = TRUE), {
      fit <- fit_spline(u, y)
      gam <- mgcv::bam(y ~ s(u, bs = "cr"))
    }
  ),
  "Thin plate's errors" = new_task(
    make_shapes(c(50, 1000), 2), predict(fit, x, se.fit = TRUE), fields::predictSE(plate, x), {
      fit <- fit_spline(x, y)
      plate <- fields::Tps(x, y, give.warnings = FALSE)
    }
  ),
  "Marginal effects" = new_task(
    narrow, marginal_effects(fit_ridge(x, y, kernel_gaussian(l), lambda)),
    fit_krls(x, y, sigma = 1 / gamma, lambda = lambda)
  ),
  "Kernel matrix" = new_task(
    broad[1:8, ], kernel_matrix(kernel_gaussian(l), x),
    kernlab::kernelMatrix(kernlab::rbfdot(gamma), x)
  ),
  "Kernel matrix, linear" = new_task(
    broad[1:8, ], kernel_matrix(kernel_linear(), x), tcrossprod(x)
  ),
  "Kernel matrix, Matern" = new_task(
    narrow, kernel_matrix(kernel_matern(l), x), fields::Matern(fields::rdist(x), l, nu = 2.5)
  ),
  "Kernel PCA" = new_task(
    narrow, kernel_pca(x, kernel_gaussian(l), 5),
    kernlab::kpca(x, kpar = list(sigma = gamma), features = 5)
  ),
  "MMD test" = new_task(
    narrow, mmd_test(x, x + 0.1, kernel_gaussian(l), 100),
    kernlab::kmmd(x, x + 0.1, kpar = list(sigma = gamma), asymptotic = TRUE, ntimes = 100)
  )
)

# These have no peer, and are listed by their time.
unpaired_calls <- expression(
  summary(fit), plot(fit), print(fit), hatvalues(fit), logLik(fit), confint(fit), residuals(fit),
  predict(fit, x, "terms"), predict(fit, x, deriv = 1), predict(fit, x, interval = "simultaneous"),
  rkhs_objective(fit, 2 * as_rkhs_function(fit)), rkhs_project(as_rkhs_function(fit), x[1:40, ]),
  check_kernel(kernel_gaussian(l), x), mercer_expansion(kernel_gaussian(l), x), hsic_test(x, y),
  rkhs_norm(mean_embedding(x, kernel_gaussian(l))), fit_ridge(x, y, "auto"),
  fit_ridge(x, y, kernel_periodic(5)), fit_rkhs(x, y, loss = loss_huber()), fit_rkhs(x, life)
)
names(unpaired_calls) <- as.character(unpaired_calls)
unpaired_tasks <- lapply(unpaired_calls, function(call) {
  setup <- quote(fit <- fit_ridge(x, y, kernel_gaussian(l), lambda))
  list(shapes = make_shapes(c(50, 1000), c(10, 200)), subject = call, setup = setup)
})

sweep_tasks <- c(fitting_tasks, method_tasks, unpaired_tasks)
