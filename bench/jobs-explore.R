# Jobs for kernel PCA and the permutation tests; see jobs.R.

split_diamonds <- function(n) {
  x <- load_diamonds(n)$x
  list(x = x[seq_len(n / 2), ], y = x[-seq_len(n / 2), ])
}

# At this size kernlab's own functions need several copies of a 3.2 GB matrix. The peer is instead
# one product with that matrix, in blocks, which is the least that any method must do.
multiply_with_kernlab <- function(x, v) {
  kernlab::kernelMult(kernlab::rbfdot(0.05), x, z = v, blocksize = 500)
}

explore_jobs <- list(
  "Kernel PCA, 10 of 2,000" = list(
    target = 10, peer_name = "kernlab::kpca", data = function() load_diamonds(2000),
    subject = function(d) kernel_pca(d$x, make_diamond_kernel(), 10),
    peer = function(d) kernlab::kpca(d$x, kpar = list(sigma = 0.05), features = 10),
    compare = function(d, result, peer_result) {
      combine_checks(
        compare_values(result$values, kernlab::eig(peer_result), 1e-12),
        compare_values(abs(result$scores), abs(kernlab::rotated(peer_result)) / sqrt(2000), 1e-9)
      )
    }
  ),
  "MMD test, 200 resamples, 2,000" = list(
    target = 50, peer_name = "kernlab::kmmd", data = function() split_diamonds(2000),
    subject = function(d) mmd_test(d$x, d$y, make_diamond_kernel(), 200),
    peer = function(d) {
      kernlab::kmmd(d$x, d$y, kpar = list(sigma = 0.05), asymptotic = TRUE, ntimes = 200)
    },
    compare = function(d, result, peer_result) {
      rejects <- c(result$p.value <= 0.05, kernlab::AsympH0(peer_result))
      combine_checks(
        compare_values(result$estimate, kernlab::mmdstats(peer_result)[1], 1e-10),
        list(ok = rejects[1] == rejects[2], note = paste("rejects:", toString(rejects)))
      )
    }
  ),
  "Kernel PCA, 10 of 20,000" = list(
    target = NA, peer_name = "kernlab::kernelMult", data = function() load_diamonds(20000),
    subject = function(d) kernel_pca(d$x, make_diamond_kernel(), 10),
    peer = function(d) multiply_with_kernlab(d$x, d$y),
    compare = function(d, result, peer_result) {
      images <- scale(multiply_with_kernlab(d$x, result$scores), scale = FALSE) / 20000
      compare_values(images / rep(result$values, each = 20000), result$scores, 1e-9)
    }
  ),
  "MMD test, 200 resamples, 20,000" = list(
    target = NA, peer_name = "kernlab::kernelMult", data = function() split_diamonds(20000),
    subject = function(d) mmd_test(d$x, d$y, make_diamond_kernel(), 200),
    peer = function(d) {
      signs <- rep(c(1, -1), each = 10000) / 10000
      sqrt(sum(signs * multiply_with_kernlab(rbind(d$x, d$y), signs)))
    },
    compare = function(d, result, peer_result) compare_values(result$estimate, peer_result, 1e-10)
  )
)
