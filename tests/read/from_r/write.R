# Wrote the files beside it, with R 4.2.2 and phyloseq 1.42: Rscript write.R
suppressMessages({library(phyloseq); library(Matrix)})
samples <- c("001", "NA", "gut 3")
taxa <- c("érable", "b", "c", "d")
counts <- matrix(c(3L, 0L, 12L, 7L, 0L, 4L, 15L, 0L, 70000L, 1L, 0L, 2L), 3, byrow = TRUE,
                 dimnames = list(samples, taxa))

saveRDS(counts, "matrix.rds")
saveRDS(unname(counts * 1), "unnamed.rds", compress = FALSE)
saveRDS(Matrix(t(counts), sparse = TRUE), "sparse.rds", compress = "xz")
saveRDS(as.table(`dimnames<-`(counts, list(plot = samples, tree = taxa))), "table.rds", compress = "bzip2")
saveRDS(replace(counts, 4, NA), "gap.rds")
saveRDS(as.data.frame(t(counts)), "frame.rds", version = 2)
saveRDS(setNames(as.data.frame(counts), c("a", "b", "a", "d")), "repeated.rds")
tibble <- data.frame(gene = taxa, length = 1:4 * 100L, t(counts), check.names = FALSE, row.names = NULL)
saveRDS(`class<-`(tibble, c("tbl_df", "tbl", "data.frame")), "tibble.rds")
saveRDS(setNames(as.data.frame(as.table(counts)), c("plot", "tree", "n")), "long.rds")
saveRDS(list(counts = counts), "list.rds")
save(counts, file = "workspace.RData")

about <- data.frame(dose = factor(c("low", NA, "high"), c("low", "high")), age = c(30L, NA, 41L),
                    day = as.Date(c("2020-01-31", NA, "2021-02-01")), note = c("wet", NA, "dry"),
                    sick = c(TRUE, FALSE, TRUE), row.names = samples)
ranks <- matrix(c("B", "F", "Blautia", "B", "F", NA, "B", "G", "Dorea", "A", NA, NA), 4, byrow = TRUE,
                dimnames = list(taxa, c("Kingdom", "Family", "Genus")))
tree <- ape::read.tree(text = "((érable:1,b:1):1,(c:1,d:1):1);")
sequences <- Biostrings::DNAStringSet(setNames(c("ACGT", "AC", "GT", "TT"), taxa))
saveRDS(about, "samples.rds")
saveRDS(ranks, "taxa.rds")
saveRDS(phyloseq(otu_table(counts, FALSE), sample_data(about), tax_table(ranks), sequences), "dada2.rds")
saveRDS(phyloseq(otu_table(t(counts), TRUE), sample_data(about[3:1, ]), tax_table(ranks[4:1, ]), tree), "phyloseq.rds")
saveRDS(otu_table(t(counts), TRUE), "otu_table.rds")
