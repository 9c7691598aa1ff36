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
    # The import directions of docs/dev/architecture.md.
    depguard:
      rules:
        # The top folders.
        bbolt-only-in-store:
          files:
            - "!${config-path}/store/*.go"
            - "!$test"
          deny:
            - {pkg: go.etcd.io/bbolt, desc: "only store opens the file"}
        rigs-only-in-tests:
          files:
            - "!${config-path}/internal/testutil/**"
            - "!${config-path}/internal/cmd/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/internal/testutil, desc: "test rigs are for tests and the benchmark"}
        simulator-only-in-the-demo:
          files:
            - "!${config-path}/cmd/tokrec/demo*.go"
            - "!${config-path}/internal/sim/**"
            - "!${config-path}/internal/testutil/**"
            - "!${config-path}/internal/cmd/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/internal/sim, desc: "the simulator is for the demo, tests and the benchmark"}
        helpers-are-leaves:
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/testutil/**"
            - "!${config-path}/internal/cmd/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/recorder, desc: "helpers lie below the top folders"}
            - {pkg: github.com/tokrec/tokrec/query, desc: "helpers lie below the top folders"}
            - {pkg: github.com/tokrec/tokrec/cron, desc: "helpers lie below the top folders"}
        only-hung-and-leftout-know-the-ledger:
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/hung/**"
            - "!${config-path}/internal/leftout/**"
            - "!${config-path}/internal/testutil/**"
            - "!${config-path}/internal/cmd/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/store, desc: "helpers lie below store"}
        store-stands-alone:
          files:
            - "${config-path}/store/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/recorder, desc: "store knows no engine, report or schedule"}
            - {pkg: github.com/tokrec/tokrec/query, desc: "store knows no engine, report or schedule"}
            - {pkg: github.com/tokrec/tokrec/cron, desc: "store knows no engine, report or schedule"}
            - {pkg: net/http, desc: "store knows no network"}
        cron-stands-alone:
          files:
            - "${config-path}/cron/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/store, desc: "cron only writes schedules"}
            - {pkg: github.com/tokrec/tokrec/recorder, desc: "cron only writes schedules"}
            - {pkg: github.com/tokrec/tokrec/query, desc: "cron only writes schedules"}
        recorder-only-writes:
          files:
            - "${config-path}/recorder/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/query, desc: "recorder depends on store alone"}
            - {pkg: github.com/tokrec/tokrec/cron, desc: "recorder depends on store alone"}
        query-only-reads:
          files:
            - "${config-path}/query/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/recorder, desc: "query depends on store alone"}
            - {pkg: github.com/tokrec/tokrec/cron, desc: "query depends on store alone"}
            - {pkg: net/http, desc: "query knows no network"}

        # Inside recorder.
        stitch-is-pure:
          files:
            - "${config-path}/recorder/internal/stitch/**"
            - "${config-path}/recorder/internal/counters/**"
            - "${config-path}/recorder/internal/timeline/**"
            - "${config-path}/recorder/internal/processes/**"
            - "${config-path}/recorder/internal/logged/**"
            - "${config-path}/recorder/internal/book/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/recorder/internal/discovery, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/engine, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/fetch, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/importer, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/probe, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/probing, desc: "stitch is given observations and request records"}
            - {pkg: github.com/tokrec/tokrec/recorder/internal/requestlog/, desc: "stitch is given observations and request records"}
            - {pkg: os, desc: "stitch has no input but its arguments"}
            - {pkg: net, desc: "stitch has no input but its arguments"}
            - {pkg: math/rand, desc: "stitch has no input but its arguments"}
        parsers-only-parse:
          files:
            - "${config-path}/recorder/internal/engine/**"
            - "${config-path}/recorder/internal/requestlog/*.go"
            - "${config-path}/recorder/internal/requestlog/llamalog/**"
            - "!$test"
          deny:
            - {pkg: os, desc: "a parser is given its bytes"}
            - {pkg: net/http, desc: "a parser is given its bytes"}

        # Inside query.
        figures-know-no-wording:
          files:
            - "${config-path}/query/internal/aggregate/**"
            - "${config-path}/query/internal/billing/**"
            - "${config-path}/query/internal/calendar/**"
            - "${config-path}/query/internal/incident/**"
            - "${config-path}/query/internal/quantile/**"
            - "${config-path}/query/internal/runs/**"
            - "${config-path}/query/internal/tally/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/query/internal/notes, desc: "these packages only work out figures"}
            - {pkg: github.com/tokrec/tokrec/query/internal/render, desc: "these packages only work out figures"}
            - {pkg: github.com/tokrec/tokrec/query/internal/page, desc: "these packages only work out figures"}
            - {pkg: github.com/tokrec/tokrec/query/internal/htmlreport, desc: "these packages only work out figures"}
            - {pkg: github.com/tokrec/tokrec/internal/table, desc: "these packages only work out figures"}
        rendering-knows-no-ledger:
          files:
            - "${config-path}/query/internal/render/**"
            - "${config-path}/query/internal/page/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/store, desc: "these packages are given finished rows"}
            - {pkg: github.com/tokrec/tokrec/query/internal/aggregate, desc: "these packages are given finished rows"}
            - {pkg: github.com/tokrec/tokrec/query/internal/notes, desc: "these packages are given finished rows"}

        # Inside cmd/tokrec.
        flags-only-in-the-commands:
          files:
            - "!${config-path}/cmd/tokrec/*.go"
            - "!${config-path}/cmd/tokrec/internal/complete/**"
            - "!$test"
          deny:
            - {pkg: github.com/alecthomas/kong, desc: "only the commands and their completion know the flags"}
        deciding-knows-no-printing:
          files:
            - "${config-path}/cmd/tokrec/internal/config/**"
            - "${config-path}/cmd/tokrec/internal/health/**"
            - "${config-path}/cmd/tokrec/internal/schedule/**"
            - "${config-path}/cmd/tokrec/internal/targets/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/cmd/tokrec/internal/show, desc: "these packages decide, and show prints"}
            - {pkg: github.com/tokrec/tokrec/internal/table, desc: "these packages decide, and show prints"}
        health-reads-only-the-database:
          files:
            - "${config-path}/cmd/tokrec/internal/health/**"
            - "!$test"
          deny:
            - {pkg: github.com/tokrec/tokrec/recorder, desc: "check and status contact no server"}
            - {pkg: net/http, desc: "check and status contact no server"}
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
