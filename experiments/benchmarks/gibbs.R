# One BGLR chain, for comparison with simstudy's sampler.
#
#   Rscript gibbs.R PLINK_PREFIX PHENOTYPES.csv MODE ITERATIONS BURN_IN OUT [SEED]
#
# PHENOTYPES.csv has columns id, population and y (NA or absent: predicted only). MODE is BayesC or BRR, which pool the
# populations with a mean each, or Multitrait, a ridge in which each population is a trait.
# OUT gets seconds.txt (the BGLR call alone), predictions.csv (id, y: genetic values of everyone genotyped) and
# residual_variance.csv (every iteration after the burn-in; with Multitrait, a column per population).
arguments <- commandArgs(trailingOnly = TRUE)
if (!length(arguments) %in% 6:7 || !arguments[3] %in% c("BayesC", "BRR", "Multitrait")) {
  stop("usage: gibbs.R PLINK_PREFIX PHENOTYPES.csv BayesC|BRR|Multitrait ITERATIONS BURN_IN OUT [SEED]")
}
suppressPackageStartupMessages(library(BGLR))
mode <- arguments[3]
iterations <- as.integer(arguments[4])
burn_in <- as.integer(arguments[5])
out <- arguments[6]
set.seed(if (length(arguments) == 7) as.integer(arguments[7]) else 1)

ids <- read.table(paste0(arguments[1], ".fam"), colClasses = "character")[[2]]
bed <- paste0(arguments[1], ".bed")
bytes <- as.integer(readBin(bed, "raw", file.size(bed))[-(1:3)])
dosage_of <- outer(4^(0:3), 0:255, function(place, byte) c(2L, NA, 1L, 0L)[byte %/% place %% 4 + 1])
X <- matrix(dosage_of[, bytes + 1L], nrow = 4 * ceiling(length(ids) / 4))[seq_along(ids), ]

records <- read.csv(arguments[2], colClasses = c(id = "character", population = "character"))
records <- records[match(ids, records$id), ]
known <- !is.na(records$y)
populations <- sort(unique(records$population[known]))
population <- match(records$population, populations)
X <- scale(X, center = colMeans(X[known, ], na.rm = TRUE), scale = FALSE)
X[is.na(X)] <- 0

# Only the recorded individuals go in, so that both samplers sweep the same rows.
training <- X[known, ]
y <- records$y[known]
chains <- paste0(tempdir(), "/")
if (mode == "Multitrait") {
  Y <- matrix(NA_real_, length(y), length(populations))
  Y[cbind(seq_along(y), population[known])] <- y
  time <- system.time(fit <- Multitrait(
    Y, ETA = list(list(X = training, model = "BRR")), resCov = list(type = "DIAG"),
    nIter = iterations, burnIn = burn_in, thin = 1, saveAt = chains, verbose = FALSE
  ))
  values <- (X %*% fit$ETA[[1]]$beta)[cbind(seq_along(ids), population)]
  trace <- read.table(paste0(chains, "R.dat"))
  # The file holds the matrix's lower triangle, column by column.
  lower <- lower.tri(diag(ncol(Y)), diag = TRUE)
  trace <- setNames(trace[diag(ncol(Y))[lower] == 1], populations)
} else {
  terms <- list(list(X = training, model = mode))
  if (length(populations) > 1) {
    terms[[2]] <- list(X = model.matrix(~ factor(population[known]))[, -1, drop = FALSE], model = "FIXED")
  }
  time <- system.time(fit <- BGLR(
    y, ETA = terms, nIter = iterations, burnIn = burn_in, thin = 1, saveAt = chains, verbose = FALSE
  ))
  values <- drop(X %*% fit$ETA[[1]]$b)
  trace <- setNames(read.table(paste0(chains, "varE.dat")), "residual_variance")
}

dir.create(out, showWarnings = FALSE, recursive = TRUE)
writeLines(format(time[["elapsed"]]), file.path(out, "seconds.txt"))
write.csv(data.frame(id = ids, y = values), file.path(out, "predictions.csv"), row.names = FALSE)
write.csv(tail(trace, iterations - burn_in), file.path(out, "residual_variance.csv"), row.names = FALSE)
