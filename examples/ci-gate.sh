#!/usr/bin/env bash
# A gate for CI: quantizes a model on a service, and fails if the result misses its accuracy budget.
# It needs only curl and jq. The service is at QUANTD_URL, and QUANTD_TOKEN holds its token if it wants one.
#
# Exit status: 0 passed, 3 missed the budget, 2 wrong usage, 1 anything else. With 0 or 3, FOLDER has the model and
# report.json.
set -euo pipefail

if (($# != 4)) || [[ -z ${QUANTD_URL:-} ]]; then
    echo "usage: QUANTD_URL=URL ci-gate.sh MODEL CALIBRATION CONFIG.json FOLDER" >&2
    exit 2
fi
model=$1 calibration=$2 config=$3 folder=$4

fail() {
    echo "ci-gate: $*" >&2
    exit 1
}

# call FILE PATH [CURL-OPTION...]: the answer goes to FILE. It outlasts a restart of the service, or a full queue.
# The token goes through a pipe, since anyone on the machine can read a command line.
call() {
    local file=$1 path=$2
    shift 2
    rm -f "$file"
    curl --silent --show-error --fail-with-body --retry 8 --retry-connrefused --output "$file" \
        --header @<(echo "${QUANTD_TOKEN:+Authorization: Bearer $QUANTD_TOKEN}") "$@" "${QUANTD_URL%/}$path" ||
        fail "$path: $(jq --raw-output .detail "$file" 2>/dev/null || echo "no usable answer")"
}

job() {
    jq --raw-output "$1" "$folder/job.json"
}

# With the key, a request that is sent twice still makes one job.
submit() {
    call "$folder/job.json" /quantize --header "Idempotency-Key: $(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')" \
        --form "model=@\"$model\"" --form "calibration=@\"$calibration\"" --form "config=<\"$config\""
    id=$(job .id)
}

# A pipeline that is stopped takes its job with it. The shell acts on a signal between two requests.
wait_for_end() {
    trap 'call "$folder/job.json" "/jobs/$id/cancel" --request POST; fail "cancelled job $id"' INT TERM
    while [[ $(job .state) =~ ^(queued|running)$ ]]; do
        job '"job \(.id): \(.stage // .state), \(.progress * 100 | floor)%"' >&2
        call "$folder/job.json" "/jobs/$id?wait=5"
    done
    trap - INT TERM
}

# A model's id is the SHA-256 of its bytes. One with external data comes as a tar.
download() {
    local result=$folder/result type
    call "$folder/report.json" "/jobs/$id/report"
    type=$(call "$result" "/jobs/$id/model" --write-out '%{content_type}')
    [[ $(sha256sum <"$result") == "$(job .result.model) "* ]] || fail "the download of the model is damaged"
    if [[ $type == application/x-tar ]]; then
        tar --extract --file "$result" --directory "$folder"
        rm "$result"
    else
        mv "$result" "$folder/model.onnx"
    fi
}

for input in "$model" "$calibration" "$config"; do
    [[ -f $input ]] || fail "there is no file $input"
done
[[ ! $model -ef $folder/model.onnx ]] || fail "the result would replace $model: choose another folder"
mkdir -p "$folder"

submit
wait_for_end
[[ $(job .result) != null ]] || fail "$(job '"job \(.id) \(.state): \(.error.detail // "it has no result")"')"
download

jq --exit-status .budget "$folder/report.json" >/dev/null || fail "$config sets no budget, so nothing could fail this gate"
jq --raw-output '
    "size: \(.size.source_bytes) -> \(.size.result_bytes) bytes",
    (.budget | .values as $values | .limits | to_entries[] | "\(.key): \($values[.key]) against \(.value)")
' "$folder/report.json"
if [[ $(job .state) != succeeded ]]; then
    echo "FAILED: $(job .error.detail)"
    exit 3
fi
echo "PASSED: model $(job .result.model)"
