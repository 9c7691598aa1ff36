version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # The import directions of docs/architecture.md.
    depguard:
      rules:
        bbolt-only-in-store:
          files: ["!${config-path}/store/*.go", "!$test"]
          deny:
            - pkg: go.etcd.io/bbolt
              desc: only store opens the file
        store-and-cron-stand-alone:
          files: ["${config-path}/store/**", "${config-path}/cron/**", "!$test"]
          deny:
            - pkg: github.com/tokrec/tokrec/recorder
              desc: store and cron know no engine
            - pkg: github.com/tokrec/tokrec/query
              desc: store and cron know no report
        cron-knows-no-ledger:
          files: ["${config-path}/cron/**", "!$test"]
          deny:
            - pkg: github.com/tokrec/tokrec/store
              desc: cron only writes schedules
        only-the-command-schedules:
          files: ["${config-path}/store/**", "${config-path}/recorder/**", "${config-path}/query/**", "!$test"]
          deny:
            - pkg: github.com/tokrec/tokrec/cron
              desc: cmd/tokrec does the wiring
            - pkg: github.com/tokrec/tokrec/internal/sim
              desc: the simulator is for the demo, tests and benchmarks
        recorder-only-writes:
          files: ["${config-path}/recorder/**", "!$test"]
          deny:
            - pkg: github.com/tokrec/tokrec/query
              desc: recorder depends on store alone
        query-only-reads:
          files: ["${config-path}/query/**", "!$test"]
          deny:
            - pkg: github.com/tokrec/tokrec/recorder
              desc: query knows no engine
            - pkg: net/http
              desc: query knows no network
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
