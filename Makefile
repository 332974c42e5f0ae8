VERSION ?= $(or $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)),0.0.0-devel$(shell git log -1 --format=.%cd.g%h --date=format:%Y%m%d%H%M%S 2>/dev/null))
VERSION := $(VERSION)
PREFIX ?= /usr/local
ARCHES ?= amd64 arm64
PACKAGES ?= ./...
BIN ?= bin
DIST ?= dist
DURATION ?= 10m

BUILD = CGO_ENABLED=0 go build -trimpath -buildvcs=false \
	-ldflags '-s -w -X github.com/quiver-cache/quiver/internal/process/version.release=$(VERSION)'

# Pinned tools are kept outside the tree, so that go.mod names only what Quiver imports.
TOOLS ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/quiver/tools
LINTER_VERSION := 2.12.2
EXPORTER_VERSION := v0.18.0
LINTER := $(TOOLS)/golangci-lint-$(LINTER_VERSION)/bin/golangci-lint
EXPORTER := $(TOOLS)/memcached_exporter-$(EXPORTER_VERSION)/memcached_exporter

.PHONY: build run test test-all soak lint bench pgo install dist clean

# Static binaries in bin/.
build:
	$(BUILD) -o '$(BIN)/' ./cmd/...

# A server on 127.0.0.1:11211, or as in: make run ARGS='-p 11212 -m 1024'
run:
	$(BUILD) -o '$(BIN)/' ./cmd/quiver
	'$(BIN)/quiver' $(ARGS)

# The tests that need only Go. Some build the server, which the cache of results cannot see.
test:
	go test -pgo=off -count=1 $(PACKAGES)

# The tests again, with those that need outside programs, under the race detector.
# Long tests of a single goroutine are tagged !race, and left to "make test".
test-all: $(EXPORTER)
	bash .ci/install-packages
	PATH='$(dir $(EXPORTER))':"$$PATH" bash .ci/race-tests $(PACKAGES)

# A group under every kind of load, a group under every kind of fault, and a cluster whose members come, go and
# fail. Each takes DURATION, and each reply is checked. It needs Debian's zookeeper.
soak:
	go test -pgo=off -tags integration -count=1 -timeout 0 -v -run '^TestSoak$$' ./internal/tests/stress -soak '$(DURATION)'
	go test -pgo=off -tags integration -count=1 -timeout 0 -v -run '^TestFaults$$' ./internal/tests/faults -soak '$(DURATION)'
	go test -pgo=off -tags integration -count=1 -timeout 0 -v -run 'Ring$$' ./internal/tests/faults -soak '$(DURATION)'

lint: $(LINTER)
	@files=$$(gofmt -l .) && test -z "$$files" || { echo "gofmt would change: $$files"; exit 1; }
	go vet -pgo=off -tags integration $(PACKAGES)
	GOFLAGS=-pgo=off '$(LINTER)' run $(PACKAGES)

# Quiver beside memcached, if that is installed; as root it needs -u. For other ARGS see docs/benchmarking.md.
bench: build
	'$(BIN)/quiver-bench' $(or $(ARGS),compare '$(BIN)/quiver' $(if $(shell command -v memcached),'memcached -u $(shell id -un)'))

# A new cmd/quiver/default.pgo, the profile by which the compiler optimises the server.
pgo:
	bash cmd/quiver/pgo.sh

install: build
	install -D -m 755 -t '$(DESTDIR)$(PREFIX)/bin' '$(BIN)/quiver' '$(BIN)/quiverctl' '$(BIN)/quiver-bench'
	bash cmd/quiver/manuals.sh '$(DESTDIR)$(PREFIX)/share' '$(VERSION)'

# A tarball and a Debian package for each architecture, in dist/.
dist:
	set -e; for arch in $(ARCHES); do GOOS=linux GOARCH=$$arch $(BUILD) -o '$(DIST)'/linux-$$arch/ ./cmd/...; done
	bash cmd/quiver/package.sh '$(DIST)' '$(VERSION)' $(ARCHES)

clean:
	rm -rf bin dist

# Compiling the linter takes minutes, which conda-forge's build saves.
$(LINTER):
ifneq ($(shell command -v micromamba),)
	micromamba create -q -y -p '$(dir $(@D))' -c conda-forge golangci-lint=$(LINTER_VERSION)
else
	GOBIN='$(@D)' go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
endif

$(EXPORTER):
	GOBIN='$(@D)' go install github.com/prometheus/memcached_exporter/cmd/memcached_exporter@$(EXPORTER_VERSION)
