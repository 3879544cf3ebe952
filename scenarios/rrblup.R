# GBLUP by the R package rrBLUP, as a simstudy model:
#
#   Program(["Rscript", ss.File("rrblup.R"), "{traits}"])
#
# It runs in a folder that holds the training data, and leaves predictions.csv there.
library(rrBLUP)

# PLINK packs four individuals into a byte, marker by marker, after three bytes of header.
ids <- read.table("genotypes.fam", colClasses = "character", quote = "", comment.char = "")[[2]]
bytes <- as.integer(readBin("genotypes.bed", "raw", file.size("genotypes.bed"))[-(1:3)])
code_of <- outer(4^(0:3), 0:255, function(place, byte) c(1L, NA, 0L, -1L)[byte %/% place %% 4 + 1])
markers <- matrix(code_of[, bytes + 1L], nrow = 4 * ceiling(length(ids) / 4))[seq_along(ids), ]
relationship <- A.mat(markers)

records <- read.csv("phenotypes.csv", colClasses = c(id = "character", population = "character"), check.names = FALSE)
records <- records[match(ids, records$id), ]

predictions <- data.frame(id = ids)
for (trait in commandArgs(trailingOnly = TRUE)) {
  y <- records[[trait]]
  means <- 1 * outer(records$population, unique(records$population[!is.na(y)]), "==")
  predictions[[trait]] <- as.vector(mixed.solve(y, K = relationship, X = means)$u)
}
write.csv(predictions, "predictions.csv", row.names = FALSE)
