# Each target first installs what it lacks on Debian and Ubuntu, and names it elsewhere.

VERSION := $(shell sed -n 's/^Version: //p' DESCRIPTION)
TARBALL := mixspline_$(VERSION).tar.gz
MANIFEST := --manifest-path=src/rust/Cargo.toml
STAGE := .build/mixspline
LIBRARY = "$$(Rscript -e 'cat(system.file("libs", "mixspline.so", package = "mixspline"))')"

export PATH := $(CURDIR)/.build/bin:$(PATH):$(HOME)/.cargo/bin
export LANG ?= C.UTF-8
export MIXSPLINE_CARGO_CACHE ?= $(CURDIR)/.build/cargo

# Copies the sources, as R CMD build would otherwise copy cargo's caches with them.
define stage
rm -rf $(STAGE) && mkdir -p $(STAGE)
tar -cf - --exclude=./.git --exclude=./.build --exclude=./src/rust/target . | tar -xf - -C $(STAGE)
endef

.NOTPARALLEL:
.PHONY: help setup install demo test lint document check memcheck bench scaling site dist check-dist clean

help: ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1	/p' Makefile | expand -t 12

setup: ## install the development tools and suggested packages
	@tools/setup.sh develop

install: ## install the package
	@tools/setup.sh use
	R CMD INSTALL --clean .

demo: install ## fit two splines to real data
	@tools/setup.sh use MASS
	@mkdir -p .build
	Rscript tools/demo.R .build/demo.png

test: setup install ## run every Rust and R test; FILTER=name picks R test files
	cargo test $(MANIFEST) --workspace --locked
	Rscript tools/test.R $(FILTER)
	Rscript tools/test-configure.R

lint: setup install ## check format, lints, and that generated files are current
	cargo fmt $(MANIFEST) --all --check
	cargo clippy $(MANIFEST) --workspace --all-targets --locked -- -D warnings
	Rscript tools/lint.R
	$(stage)
	cd $(STAGE) && Rscript tools/document.R $(LIBRARY)
	@for path in R/extendr-wrappers.R NAMESPACE man; do \
	  diff -ru $$path $(STAGE)/$$path || { echo "$$path is stale: run make document"; exit 1; }; \
	done

# Only the library is built, because a stale NAMESPACE can keep the package from installing.
document: setup ## regenerate the wrappers, NAMESPACE and help pages
	mkdir -p .build/compiled
	R CMD INSTALL --clean --libs-only --no-test-load --library=.build/compiled .
	Rscript tools/document.R .build/compiled/mixspline/libs/mixspline.so

check: setup ## run R CMD check, failing on any warning
	$(stage)
	cd .build && R CMD build mixspline
	tools/check.sh .build/$(TARBALL)

memcheck: setup install ## call every Rust entry point under gctorture() and valgrind
	Rscript tools/memory-check.R torture
	R -d "valgrind --quiet --error-exitcode=1" --no-echo --no-save -f tools/memory-check.R

bench: install ## race the installed peers; JOBS="a b", SEED and SCALE vary the run
	Rscript bench/run.R $(JOBS)

scaling: install ## measure how time and memory grow with the job
	Rscript bench/scaling.R

site: setup install ## build the website in .build/site
	@tools/setup.sh develop pkgdown
	Rscript -e 'pkgdown::build_site(install = FALSE, preview = FALSE)'

dist check-dist: MIXSPLINE_CARGO_CACHE =

dist: setup ## build the release tarball, which installs with no network
	$(stage)
	cd $(STAGE) && Rscript tools/vendor.R
	R CMD build $(STAGE)
	@test $$(wc -c < $(TARBALL)) -lt 10000000 || { echo "$(TARBALL) is over CRAN's 10 MB"; exit 1; }

check-dist: dist ## check the release tarball as CRAN does
	tools/check.sh $(TARBALL) --as-cran

clean: ## remove everything that was built
	rm -rf .build src/rust/target $(TARBALL)
