# The fits of by_hand.py: Rscript by_hand.R rrBLUP|BGLR INDIVIDUALS
# The first individuals have records, a column per heritability, and the rest are predicted.
arguments <- commandArgs(trailingOnly = TRUE)
X <- matrix(readBin("markers.bin", "integer", file.size("markers.bin"), size = 1), as.integer(arguments[2]), byrow = TRUE)
records <- as.matrix(read.table("records.txt"))
known <- seq_len(nrow(records))

if (arguments[1] == "rrBLUP") {
  K <- rrBLUP::A.mat(X - 1, min.MAF = 0)
  predict <- function(y) rrBLUP::mixed.solve(c(y, rep(NA, nrow(X) - length(y))), K = K)$u[-known]
} else {
  X <- scale(X, scale = FALSE)
  predict <- function(y) {
    terms <- list(list(X = X[known, ], model = "BayesC"))
    fit <- BGLR::BGLR(y, ETA = terms, nIter = 1500, burnIn = 500, saveAt = paste0(tempdir(), "/"), verbose = FALSE)
    X[-known, ] %*% fit$ETA[[1]]$b
  }
}
write.table(apply(records, 2, predict), "predictions.txt", row.names = FALSE, col.names = FALSE)
