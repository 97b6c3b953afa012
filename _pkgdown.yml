template:
  bootstrap: 5

reference:
  - title: Fit
    desc: One minimiser, and shortcuts that choose its loss or kernel.
    contents: [fit_rkhs, fit_ridge, fit_spline, fit_svr, fit_additive, rkhs_control, shards]
  - title: Use a fit
    contents:
      - predict.rkhs_fit
      - plot.rkhs_fit
      - summary.rkhs_fit
      - summary.rkhs_additive
      - anova.rkhs_additive
      - marginal_effects
      - compute_contrasts
      - simulate.rkhs_fit
      - vcov.rkhs_fit
      - get_variance_components
      - rstandard.rkhs_fit
      - model.frame.rkhs_fit
      - rkhs_fit
      - support_vectors
  - title: Kernels
    contents:
      - kernels
      - kernel_gaussian
      - kernel_linear
      - kernel_sphere
      - kernel_periodic
      - kernel_spline
      - kernel_custom
      - kernel_matrix
      - check_kernel
  - title: Losses and penalties
    contents: [loss_squared, loss_logistic, loss_family, loss_negative_binomial, loss_cox, loss_custom, penalty_squared_norm]
  - title: Functions in the space
    contents: [rkhs_function, rkhs_norm, rkhs_project, rkhs_objective, plot.rkhs_function]
  - title: Without a response
    contents: [kernel_pca, mercer_expansion, mmd_test]
  - title: With other packages
    contents:
      - tidy.rkhs_fit
      - augment.rkhs_fit
      - tidy.rkhs_pca
      - representer-ggplot2
      - representer-effects
      - call_marginaleffects
      - parsnip_svm_fit
      - kernel_ridge
      - caret_rkhs

articles:
  - title: Use
    navbar: Use
    contents: [representer, additive, moving, ecosystem, cases, losses, large, speed]
  - title: Theory
    navbar: Theory
    contents: [theorem, kernels, splines, methods]
