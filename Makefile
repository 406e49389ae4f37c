VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
COMMIT  ?= $(shell git rev-parse HEAD 2>/dev/null || echo unknown)
BUILD    = CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.version=$(VERSION) -X main.commit=$(COMMIT)'
LINT     = .dev/bin/golangci-lint
HAPI     = dev/hapi/target/built
AZURITE  = .dev/azurite/node_modules/azurite/package.json

.PHONY: build linux demo test tests lint fmt setup programs stack stack-down bench matcher calm soak chaos fuzz kube image dist clean

build:
	$(BUILD) -o bin/operator ./cmd/operator

# What the image holds, for amd64 unless GOARCH is set.
linux:
	GOOS=linux GOARCH=$(or $(GOARCH),amd64) $(BUILD) -o bin/linux/operator ./cmd/operator
	GOOS= GOARCH= go run ./dev/cmd/roots >bin/linux/ca-certificates.crt
	@chmod a+rX bin/linux/*

demo: setup build
	@go run ./dev/cmd/demo

# The tests spend much of their time waiting for servers, so the lint runs beside them. The race detector needs gcc.
test: programs
	@dev/setup.sh gcc:build-essential pgbouncer:pgbouncer promtool:prometheus chromedriver:chromium-driver
	@$(MAKE) --no-print-directory -j2 tests lint

# dev/incidents mostly waits, so it has a place of its own beside two packages that work.
tests: setup
	go test -race -count=1 -timeout 40m -p 3 ./...

lint: $(LINT)
	@test -z "$$(gofmt -l cmd config dev docs duevents internal manifests reconcile subscriptions sweeper | tee /dev/stderr)"
	go vet ./...
	$(LINT) run ./...

fmt: $(LINT)
	$(LINT) fmt ./...

setup: $(HAPI) $(AZURITE)

programs:
	@dev/setup.sh initdb:postgresql
	@command -v javac >/dev/null && command -v mvn >/dev/null && node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)' || \
		{ echo "The test bed needs Java 25, Maven 3.10 and Node.js 26 on the PATH." >&2; exit 1; }

$(HAPI): dev/hapi/pom.xml $(shell find dev/hapi/src -type f) | programs
	cd dev/hapi && mvn -B -q dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory=target/lib compile
	@touch $@

$(AZURITE): | programs
	npm install --prefix .dev/azurite --no-package-lock --no-audit --no-fund --loglevel=error azurite@3.38.0

$(LINT):
	GOBIN=$(CURDIR)/.dev/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

stack: setup
	@go build -o .dev/bin/stack ./dev/cmd/stack && .dev/bin/stack up

stack-down:
	@go run ./dev/cmd/stack down

bench: setup build
	go run ./dev/cmd/bench $(ARGS)

matcher: setup
	go test -count=1 -timeout 30m -v ./dev/e2e -run TestTheTableOfFlaws -matcher

calm: setup
	go test -count=1 -timeout 12h -v ./dev/incidents -run TestACalmRollout -calm $(or $(FOR),20m)

soak: programs
	go test -count=1 -timeout 12h ./dev/sim -run TestSchedules -schedules $(or $(SCHEDULES),10000)

chaos: setup
	go test -count=1 -timeout 12h -v ./dev/e2e -run TestChaos -chaos $(or $(FOR),20m)

fuzz:
	@for package in $$(grep -rl '^func Fuzz' --include='*_test.go' cmd config internal manifests subscriptions | xargs -n1 dirname | sort -u); do \
		for target in $$(go test -list '^Fuzz' ./$$package | grep '^Fuzz'); do \
			go test ./$$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(or $(FOR),30s) || exit 1; \
		done; \
	done

kube: setup build
	@test -x .dev/kube/bin/actionlint || micromamba create -y -q -p $(CURDIR)/.dev/kube -c conda-forge kubernetes-server kubernetes-client etcd actionlint
	PATH="$(CURDIR)/.dev/kube/bin:$$PATH" go test -count=1 -v ./dev/kube

image: setup linux
	@dev/setup.sh buildah:buildah
	go test -count=1 -v ./dev/kube -run TestTheImage -image

dist:
	rm -rf dist && mkdir dist
	@for platform in linux_amd64 linux_arm64 darwin_amd64 darwin_arm64; do \
		name=fhir-operator_$(VERSION)_$$platform && echo dist/$$name.tar.gz && mkdir dist/$$name && \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} $(BUILD) -o dist/$$name/operator ./cmd/operator && \
		cp -R README.md CHANGELOG.md docs dist/$$name/ && rm dist/$$name/docs/docs.go && tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

clean: stack-down
	rm -rf .dev bin dist dev/hapi/target
