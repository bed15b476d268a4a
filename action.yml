name: warpwatch
description: Measure a pull request against its merge base, and post the verdict as a comment and a commit status.
branding: {icon: activity, color: green}

inputs:
  benchmarks:
    description: The files, folders or spec to measure. Separate them with spaces or lines, and quote a name that has a space.
  build:
    description: A shell command that builds each commit in its checkout.
  args:
    description: More flags for `warpwatch compare`, written like `benchmarks`.
  gate:
    description: The name of this gate. Each name has its own comment and commit status.
  post:
    description: Set it to false to measure without posting.
    default: "true"
  report:
    description: A report from another workflow, to post instead of measuring.
  token:
    description: The token that posts.
    default: ${{ github.token }}

outputs:
  verdict:
    description: pass, fail or no verdict.
    value: ${{ steps.compare.outputs.verdict }}
  report:
    description: The path of the comparison's JSON report.
    value: ${{ steps.compare.outputs.report }}

# Inputs reach the scripts only as variables. An expression in a script would run as shell code.
runs:
  using: composite
  steps:
    - name: Find or install warpwatch
      id: install
      shell: bash
      run: |
        if ! program=$(command -v warpwatch); then
          export PYTHONSAFEPATH=1 # A file in the workspace must not be imported in place of pip.
          # The new environment sees the packages of python3, so the runner's own torch is measured.
          venv=$(mktemp -d "$RUNNER_TEMP/warpwatch-XXXXXX")
          python3 -m venv "$venv"
          packages=$("$venv/bin/python" -c 'import site; print(site.getsitepackages()[0])')
          python3 - > "$packages/runner.pth" <<'END'
        import site, sys
        for folder in sys.path:
            if folder.endswith(("site-packages", "dist-packages")):
                print(f"import site; site.addsitedir({folder!r})")
        END
          "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
          program=$venv/bin/warpwatch
        fi
        echo "program=$program" >> "$GITHUB_OUTPUT"

    - name: Compare
      id: compare
      if: inputs.report == ''
      shell: bash
      env:
        INPUT_PROGRAM: ${{ steps.install.outputs.program }}
        INPUT_BENCHMARKS: ${{ inputs.benchmarks }}
        INPUT_BUILD: ${{ inputs.build }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_GATE: ${{ inputs.gate }}
        INPUT_POST: ${{ inputs.post }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        refuse() { echo "::error::warpwatch: $1"; exit 2; }
        folder=$(mktemp -d "$RUNNER_TEMP/warpwatch-XXXXXX")
        # xargs splits at spaces and honours quotes. Unlike a shell, it expands and runs nothing.
        split() {
          xargs --no-run-if-empty printf '%s\0' <<< "$2" > "$folder/$1" || refuse "the input $1 has an unmatched quote."
          mapfile -d '' "$1" < "$folder/$1"
        }
        split benchmarks "$INPUT_BENCHMARKS"
        split args "$INPUT_ARGS"
        ((${#benchmarks[@]})) || refuse "give the input benchmarks, or the input report."
        # compare must not mistake a target for a flag, a branch or a stored job.
        targets=()
        for target in "${benchmarks[@]}"; do
          [[ $target == builtin:* || $target == /* ]] || target=./$target
          [[ $target == builtin:* || -e ${target%%::*} ]] || refuse "the input benchmarks names a path that does not exist. Is the repository checked out?"
          targets+=("$target")
        done

        flags=("--report=$folder/report.json")
        case $INPUT_POST in
          true) flags+=(--post=github "--gate=$INPUT_GATE") ;;
          false) ;;
          *) refuse "the input post must be true or false." ;;
        esac
        [[ -z $INPUT_BUILD ]] || flags+=("--build=$INPUT_BUILD")
        echo "report=$folder/report.json" >> "$GITHUB_OUTPUT"

        status=0
        "$INPUT_PROGRAM" compare "${flags[@]}" "${targets[@]}" "${args[@]}" || status=$?
        case $status in
          0) verdict=pass ;;
          1) verdict=fail ;;
          *) verdict="no verdict" ;;
        esac
        echo "verdict=$verdict" >> "$GITHUB_OUTPUT"
        exit "$status"

    - name: Post a report
      if: inputs.report != ''
      shell: bash
      env:
        INPUT_PROGRAM: ${{ steps.install.outputs.program }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_GATE: ${{ inputs.gate }}
        GITHUB_TOKEN: ${{ inputs.token }}
      run: |
        "$INPUT_PROGRAM" post --host=github "--gate=$INPUT_GATE" -- "$INPUT_REPORT"
