version: 2
project_name: tokrec

before:
  hooks:
    - mkdir -p completions
    - sh -c 'go run ./cmd/tokrec completion bash > completions/tokrec.bash'
    - sh -c 'go run ./cmd/tokrec completion zsh > completions/_tokrec'
    - sh -c 'go run ./cmd/tokrec completion fish > completions/tokrec.fish'

builds:
  - main: ./cmd/tokrec
    env: [CGO_ENABLED=0]
    goos: [linux, darwin]
    goarch: [amd64, arm64]
    # The benchmark reads flags and ldflags from here.
    flags:
      - -trimpath
      # tokrec speaks only HTTP/1.1, since its transport has a dialer of its own.
      - -tags=nethttpomithttp2
      # Inlining is off in large packages that no hot loop calls, which makes the binary 4% smaller.
      - -gcflags=crypto/tls=-l
      - -gcflags=crypto/x509/...=-l
      - -gcflags=go/...=-l
      - -gcflags=net/...=-l
      - -gcflags=github.com/alecthomas/kong=-l
      - -gcflags=github.com/pelletier/go-toml/...=-l
      - -gcflags=github.com/tokrec/tokrec/cmd/...=-l
      - -gcflags=github.com/tokrec/tokrec/internal/sim=-l
      - -gcflags=github.com/tokrec/tokrec/query/internal/htmlreport=-l
      - -gcflags=github.com/tokrec/tokrec/query/internal/notes=-l
      - -gcflags=google.golang.org/protobuf/...=-l
    ldflags:
      - -s -w -X main.version={{.Version}}
    mod_timestamp: "{{.CommitTimestamp}}"

archives:
  - formats: [tar.gz]
    files:
      - README.md
      - CHANGELOG.md
      - LICENSE
      - docs
      - completions

nfpms:
  - formats: [deb]
    file_name_template: "{{.ConventionalFileName}}"
    maintainer: The tokrec authors
    description: Token ledger for self-hosted LLM servers
    license: MIT
    section: utils
    suggests: [cron]
    contents:
      - src: README.md
        dst: /usr/share/doc/tokrec/README.md
      - src: CHANGELOG.md
        dst: /usr/share/doc/tokrec/CHANGELOG.md
      - src: LICENSE
        dst: /usr/share/doc/tokrec/copyright
      - src: docs
        dst: /usr/share/doc/tokrec/docs
        type: tree
      - src: completions/tokrec.bash
        dst: /usr/share/bash-completion/completions/tokrec
      - src: completions/_tokrec
        dst: /usr/share/zsh/vendor-completions/_tokrec
      - src: completions/tokrec.fish
        dst: /usr/share/fish/vendor_completions.d/tokrec.fish

checksum:
  name_template: checksums.txt
