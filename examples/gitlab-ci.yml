# Copy to .gitlab-ci.yml, and keep either `test`, or `shard` with `report`.
# The repository needs the `cargo xtask` alias, and for `test` a [profile.ci] in xtask.toml.
stages: [test, report]

default:
  image: rust:1
  before_script:
    # xtask installs CMake into a venv.
    - apt-get update -qq && apt-get install -y -qq python3-venv

.reports:
  artifacts:
    when: always
    paths: [junit.xml, report.html]
    reports:
      junit: junit.xml

test:
  extends: .reports
  stage: test
  script:
    - cargo xtask ci --profile ci --junit junit.xml --html report.html

shard:
  stage: test
  parallel: 4
  script:
    - cargo xtask ci --shard "$CI_NODE_INDEX/4" --run-dir "results/$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [results/]

report:
  extends: .reports
  stage: report
  dependencies: [shard]
  # The report matters most when a shard has failed.
  when: always
  script:
    - cargo xtask report results/* --junit junit.xml --html report.html
