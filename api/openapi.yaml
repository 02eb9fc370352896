openapi: 3.1.0
info:
  title: quantd
  version: 0.1.0
  description: |
    Quantizes ONNX models, measures what that cost, and serves them.

    Objects in responses may gain members, so ignore those that you do not know. A query key, form part or JSON key that
    a route does not take is refused. Tokens are needed only if the service was started with `--token-file`.

    Every answer has the header `X-Request-Id`, by which the log knows the request. It repeats the request's own if that
    is 1 to 128 letters, digits and `-_.:/+=`.
security:
  - {}
  - token: []
tags:
  - name: jobs
  - name: models
  - name: datasets
  - name: names
  - name: inference
    description: The Open Inference Protocol, with its binary tensor extension.
  - name: service

paths:
  /quantize:
    post:
      tags: [jobs]
      operationId: quantize
      summary: Start a job
      description: What can be known at submission is checked at once. A refused submission stores nothing.
      parameters:
        - $ref: '#/components/parameters/wait'
        - name: Idempotency-Key
          in: header
          description: A repeat gives the same job, or 422 if the inputs or the config differ.
          schema: {type: string, minLength: 1, maxLength: 255}
      requestBody:
        required: true
        content:
          multipart/form-data:
            schema:
              type: object
              required: [model]
              additionalProperties: false
              properties:
                model: {$ref: '#/components/schemas/Bytes'}
                calibration: {$ref: '#/components/schemas/Bytes'}
                validation: {$ref: '#/components/schemas/Bytes'}
                config: {$ref: '#/components/schemas/Config'}
          application/json:
            schema:
              type: object
              required: [model]
              additionalProperties: false
              properties:
                model:
                  oneOf: [{type: string, description: A stored model's id or name.}, {$ref: '#/components/schemas/Uri'}]
                calibration: {$ref: '#/components/schemas/DatasetReference'}
                validation: {$ref: '#/components/schemas/DatasetReference'}
                config:
                  oneOf: [{$ref: '#/components/schemas/Config'}, {type: 'null'}]
      responses:
        '200':
          description: The job ended, in whatever state, within `wait`.
          headers:
            Location: {$ref: '#/components/headers/Location'}
          content:
            application/json: {schema: {$ref: '#/components/schemas/Job'}}
        '202':
          description: The job.
          headers:
            Location: {$ref: '#/components/headers/Location'}
          content:
            application/json: {schema: {$ref: '#/components/schemas/Job'}}
        '429':
          description: The queue is full (`queue_full`). A repeat of an `Idempotency-Key` is not refused.
          headers:
            Retry-After: {description: Seconds to wait., schema: {type: integer}}
          content:
            application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
        default: {$ref: '#/components/responses/Problem'}

  /jobs:
    get:
      tags: [jobs]
      operationId: listJobs
      summary: List jobs, newest first
      parameters:
        - {name: state, in: query, schema: {$ref: '#/components/schemas/State'}}
        - {name: tag, in: query, schema: {type: string}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: A page of jobs.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items: {type: array, items: {$ref: '#/components/schemas/Job'}}
                  next: {$ref: '#/components/schemas/Cursor'}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}:
    parameters: [$ref: '#/components/parameters/jobId']
    get:
      tags: [jobs]
      operationId: getJob
      summary: Get a job
      parameters: [$ref: '#/components/parameters/wait']
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      tags: [jobs]
      operationId: deleteJob
      summary: Delete a job and its report
      description: 409 unless it has ended. Its inputs and its result stay stored.
      responses:
        '204': {$ref: '#/components/responses/Deleted'}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}/cancel:
    parameters: [$ref: '#/components/parameters/jobId']
    post:
      tags: [jobs]
      operationId: cancelJob
      summary: Cancel a job
      description: 409 if it has succeeded or failed.
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}/events:
    parameters: [$ref: '#/components/parameters/jobId']
    get:
      tags: [jobs]
      operationId: getJobEvents
      summary: Follow a job
      description: |
        The stream ends with the job's final state, or earlier if the service stops or the job is deleted.
      responses:
        '200':
          description: Server-sent events. The data of each is the job as JSON, first as it is, and then as it changes.
          content:
            text/event-stream: {}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}/model:
    parameters: [$ref: '#/components/parameters/jobId']
    get:
      tags: [jobs]
      operationId: getJobModel
      summary: Download a job's result
      description: 409 if it has none. A job that failed with budget_not_met has its best model.
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}/report:
    parameters: [$ref: '#/components/parameters/jobId']
    get:
      tags: [jobs]
      operationId: getJobReport
      summary: Get a job's report
      description: 409 if it has no result.
      responses:
        '200':
          description: The report.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Report'}}
        default: {$ref: '#/components/responses/Problem'}
  /jobs/{id}/report.html:
    parameters: [$ref: '#/components/parameters/jobId']
    get:
      tags: [jobs]
      operationId: getJobReportPage
      summary: Get a job's report as a page
      description: One self-contained page, with no script. 409 if the job has no result.
      responses:
        '200':
          description: The page.
          content:
            text/html; charset=utf-8: {schema: {type: string}}
        default: {$ref: '#/components/responses/Problem'}
  /callback-secret:
    get:
      tags: [jobs]
      operationId: getCallbackSecret
      summary: Get the store's own key for signing callbacks
      description: 404 if the service has a --callback-secret-file, or may send no callbacks.
      responses:
        '200':
          description: The key, whose characters are used as they are.
          content:
            application/json:
              schema:
                type: object
                required: [secret]
                properties:
                  secret: {type: string}
        default: {$ref: '#/components/responses/Problem'}

  /models:
    post:
      tags: [models]
      operationId: uploadModel
      summary: Store an ONNX model
      parameters:
        - {name: name, in: query, description: A name to point at it., schema: {$ref: '#/components/schemas/NameText'}}
      requestBody: {$ref: '#/components/requestBodies/File'}
      responses:
        '200': {$ref: '#/components/responses/AlreadyStored'}
        '201': {$ref: '#/components/responses/Stored'}
        default: {$ref: '#/components/responses/Problem'}
    get:
      tags: [models]
      operationId: listModels
      summary: List models, newest first
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200': {$ref: '#/components/responses/Files'}
        default: {$ref: '#/components/responses/Problem'}
  /models/{id}:
    parameters: [$ref: '#/components/parameters/modelId']
    get:
      tags: [models]
      operationId: getModel
      summary: Get a model's record
      responses:
        '200': {$ref: '#/components/responses/File'}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      tags: [models]
      operationId: deleteModel
      summary: Delete a model
      description: 409 while a name points at it, or a job that has not ended reads it.
      responses:
        '204': {$ref: '#/components/responses/Deleted'}
        default: {$ref: '#/components/responses/Problem'}
  /models/{id}/file:
    parameters: [$ref: '#/components/parameters/modelId']
    get:
      tags: [models]
      operationId: getModelFile
      summary: Download a model
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        default: {$ref: '#/components/responses/Problem'}

  /datasets:
    post:
      tags: [datasets]
      operationId: uploadDataset
      summary: Store a dataset
      requestBody: {$ref: '#/components/requestBodies/File'}
      responses:
        '200': {$ref: '#/components/responses/AlreadyStored'}
        '201': {$ref: '#/components/responses/Stored'}
        default: {$ref: '#/components/responses/Problem'}
    get:
      tags: [datasets]
      operationId: listDatasets
      summary: List datasets, newest first
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200': {$ref: '#/components/responses/Files'}
        default: {$ref: '#/components/responses/Problem'}
  /datasets/{id}:
    parameters: [$ref: '#/components/parameters/datasetId']
    get:
      tags: [datasets]
      operationId: getDataset
      summary: Get a dataset's record
      responses:
        '200': {$ref: '#/components/responses/File'}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      tags: [datasets]
      operationId: deleteDataset
      summary: Delete a dataset
      description: 409 while a job that has not ended reads it.
      responses:
        '204': {$ref: '#/components/responses/Deleted'}
        default: {$ref: '#/components/responses/Problem'}
  /datasets/{id}/file:
    parameters: [$ref: '#/components/parameters/datasetId']
    get:
      tags: [datasets]
      operationId: getDatasetFile
      summary: Download a dataset
      responses:
        '200': {$ref: '#/components/responses/Bytes'}
        default: {$ref: '#/components/responses/Problem'}

  /names:
    get:
      tags: [names]
      operationId: listNames
      summary: List names, newest first
      parameters:
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/cursor'
      responses:
        '200':
          description: A page of names, each at its current version.
          content:
            application/json:
              schema:
                type: object
                required: [items, next]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [name, model, version]
                      properties:
                        name: {$ref: '#/components/schemas/NameText'}
                        model: {$ref: '#/components/schemas/Id'}
                        version: {type: integer}
                  next: {$ref: '#/components/schemas/Cursor'}
        default: {$ref: '#/components/responses/Problem'}
  /names/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {$ref: '#/components/schemas/NameText'}}
    get:
      tags: [names]
      operationId: getName
      summary: Get a name and its versions
      responses:
        '200': {$ref: '#/components/responses/Name'}
        default: {$ref: '#/components/responses/Problem'}
    put:
      tags: [names]
      operationId: putName
      summary: Point a name at a model
      description: It gains a version, unless it points there already.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [model]
              additionalProperties: false
              properties:
                model: {type: string, description: A stored model's id or name.}
      responses:
        '200': {$ref: '#/components/responses/Name'}
        default: {$ref: '#/components/responses/Problem'}
    delete:
      tags: [names]
      operationId: deleteName
      summary: Delete a name and its versions
      description: Its models stay stored, and its version numbers are never given again.
      responses:
        '204': {$ref: '#/components/responses/Deleted'}
        default: {$ref: '#/components/responses/Problem'}

  /v2:
    get:
      tags: [inference]
      operationId: getServerMetadata
      summary: Describe the server
      responses:
        '200':
          description: The server.
          content:
            application/json:
              schema:
                type: object
                required: [name, version, extensions]
                properties:
                  name: {type: string}
                  version: {type: string}
                  extensions: {type: array, items: {type: string}}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/health/live:
    get:
      tags: [inference]
      operationId: getServerLive
      summary: The same as /healthz
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/health/ready:
    get:
      tags: [inference]
      operationId: getServerReady
      summary: The same as /readyz
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}:
    parameters: [$ref: '#/components/parameters/model']
    get:
      tags: [inference]
      operationId: getModelMetadata
      summary: Describe a model's inputs and outputs
      responses:
        '200': {$ref: '#/components/responses/ModelMetadata'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}/ready:
    parameters: [$ref: '#/components/parameters/model']
    get:
      tags: [inference]
      operationId: getModelReady
      summary: Load a model, and say whether it can be served
      responses:
        '200': {$ref: '#/components/responses/ModelReady'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}/infer:
    parameters: [$ref: '#/components/parameters/model']
    post:
      tags: [inference]
      operationId: infer
      summary: Run a model
      parameters: [$ref: '#/components/parameters/jsonLength']
      requestBody: {$ref: '#/components/requestBodies/Inference'}
      responses:
        '200': {$ref: '#/components/responses/Inference'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}/versions/{version}:
    parameters: [$ref: '#/components/parameters/model', $ref: '#/components/parameters/version']
    get:
      tags: [inference]
      operationId: getVersionMetadata
      summary: Describe one version of a name
      responses:
        '200': {$ref: '#/components/responses/ModelMetadata'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}/versions/{version}/ready:
    parameters: [$ref: '#/components/parameters/model', $ref: '#/components/parameters/version']
    get:
      tags: [inference]
      operationId: getVersionReady
      summary: Load one version of a name
      responses:
        '200': {$ref: '#/components/responses/ModelReady'}
        default: {$ref: '#/components/responses/InferenceError'}
  /v2/models/{model}/versions/{version}/infer:
    parameters: [$ref: '#/components/parameters/model', $ref: '#/components/parameters/version']
    post:
      tags: [inference]
      operationId: inferVersion
      summary: Run one version of a name
      parameters: [$ref: '#/components/parameters/jsonLength']
      requestBody: {$ref: '#/components/requestBodies/Inference'}
      responses:
        '200': {$ref: '#/components/responses/Inference'}
        default: {$ref: '#/components/responses/InferenceError'}

  /healthz:
    get:
      tags: [service]
      operationId: getHealth
      summary: 200 while the process answers
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/Problem'}
  /readyz:
    get:
      tags: [service]
      operationId: getReadiness
      summary: 200 if the store answers and can be written, and the service is not stopping; else 503
      description: A full disk leaves the service ready.
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/Problem'}
  /metrics:
    get:
      tags: [service]
      operationId: getMetrics
      summary: Metrics for Prometheus
      responses:
        '200':
          description: The metrics, which docs/monitoring.md lists.
          content:
            text/plain; version=0.0.4; charset=utf-8: {}
        default: {$ref: '#/components/responses/Problem'}
  /openapi.yaml:
    get:
      tags: [service]
      operationId: getOpenApi
      summary: This description
      responses:
        '200':
          description: The description.
          content:
            application/yaml: {}
        default: {$ref: '#/components/responses/Problem'}
  /:
    get:
      tags: [service]
      operationId: getConsole
      summary: The web console
      security: []
      responses:
        '200':
          description: Its page.
          content:
            text/html; charset=utf-8: {}
        default: {$ref: '#/components/responses/Problem'}
  /console/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string}}
    get:
      tags: [service]
      operationId: getConsoleFile
      summary: A file that the console's page loads
      description: Their names may change with any version.
      security: []
      responses:
        '200':
          description: The file.
          content:
            text/html; charset=utf-8: {}
            text/css; charset=utf-8: {}
            text/javascript; charset=utf-8: {}
            image/svg+xml: {}
        default: {$ref: '#/components/responses/Problem'}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  headers:
    Location:
      description: The path of the resource.
      schema: {type: string}

  parameters:
    jobId: {name: id, in: path, required: true, schema: {type: string}}
    modelId: {name: id, in: path, required: true, description: An id or a name., schema: {type: string}}
    datasetId: {name: id, in: path, required: true, schema: {$ref: '#/components/schemas/Id'}}
    model: {name: model, in: path, required: true, description: 'An id, a name or a model of --models.', schema: {type: string}}
    version: {name: version, in: path, required: true, schema: {type: integer, minimum: 1}}
    wait:
      name: wait
      in: query
      description: Holds the answer until the job ends, or for this many seconds.
      schema: {type: number, minimum: 0, maximum: 86400}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    jsonLength:
      name: Inference-Header-Content-Length
      in: header
      description: The length of the JSON, if binary tensors follow it.
      schema: {type: integer, minimum: 1}

  requestBodies:
    File:
      description: >-
        The file as the raw body, whatever the Content-Type. A model is an .onnx file, or a tar or zip of one and its
        external data. A dataset is an .npz, .npy, safetensors, ONNX tensor, CSV, TSV or JSON Lines file, or a tar or
        zip of such files or of images.
      required: true
      content:
        application/octet-stream: {schema: {$ref: '#/components/schemas/Bytes'}}
    Inference:
      description: At most 256 MiB, of which 32 MiB may be JSON.
      required: true
      content:
        application/json: {schema: {$ref: '#/components/schemas/InferenceRequest'}}
        application/octet-stream: {schema: {$ref: '#/components/schemas/Bytes'}}

  responses:
    Problem:
      description: An error, as in RFC 9457.
      content:
        application/problem+json: {schema: {$ref: '#/components/schemas/Problem'}}
    Deleted:
      description: It is gone.
    Bytes:
      description: >-
        The file. Its ETag is its id. A model that is an archive has that archive's type, and Content-Disposition
        suggests a name. A result with external data is a tar of model.onnx and model.onnx.data.
      content:
        application/octet-stream: {schema: {$ref: '#/components/schemas/Bytes'}}
        application/x-tar: {schema: {$ref: '#/components/schemas/Bytes'}}
        application/gzip: {schema: {$ref: '#/components/schemas/Bytes'}}
        application/zip: {schema: {$ref: '#/components/schemas/Bytes'}}
    Job:
      description: The job.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Job'}}
    Stored:
      description: The new record.
      headers:
        Location: {$ref: '#/components/headers/Location'}
      content:
        application/json: {schema: {$ref: '#/components/schemas/File'}}
    AlreadyStored:
      description: The record that these bytes have already.
      headers:
        Location: {$ref: '#/components/headers/Location'}
      content:
        application/json: {schema: {$ref: '#/components/schemas/File'}}
    File:
      description: The record.
      content:
        application/json: {schema: {$ref: '#/components/schemas/File'}}
    Files:
      description: A page of records.
      content:
        application/json:
          schema:
            type: object
            required: [items, next]
            properties:
              items: {type: array, items: {$ref: '#/components/schemas/File'}}
              next: {$ref: '#/components/schemas/Cursor'}
    Name:
      description: The name.
      content:
        application/json: {schema: {$ref: '#/components/schemas/Name'}}
    Health:
      description: All is well.
      content:
        application/json:
          schema:
            type: object
            required: [live]
            properties:
              live: {type: boolean}
              ready: {type: boolean}
    ModelMetadata:
      description: The model.
      content:
        application/json:
          schema:
            type: object
            required: [name, versions, platform, inputs, outputs]
            properties:
              name: {type: string}
              versions: {type: array, items: {type: string}, description: Empty under an id and for a model of --models that has none.}
              platform: {type: string}
              inputs: {type: array, items: {$ref: '#/components/schemas/Port'}}
              outputs: {type: array, items: {$ref: '#/components/schemas/Port'}}
    ModelReady:
      description: The model is loaded.
      content:
        application/json:
          schema:
            type: object
            required: [name, ready]
            properties:
              name: {type: string}
              ready: {type: boolean}
    Inference:
      description: The outputs. If any is binary, the JSON is followed by their bytes.
      headers:
        Inference-Header-Content-Length:
          description: The length of the JSON, if binary tensors follow it.
          schema: {type: integer}
        Quantd-Merged-Requests:
          description: How many requests shared the run, this one included. The outputs are the same whatever it is.
          schema: {type: integer, minimum: 1}
      content:
        application/json: {schema: {$ref: '#/components/schemas/InferenceResponse'}}
        application/octet-stream: {schema: {$ref: '#/components/schemas/Bytes'}}
    InferenceError:
      description: An error, in the protocol's form.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {type: string}

  schemas:
    Bytes: {type: string, format: binary}
    Id: {type: string, pattern: '^[0-9a-f]{64}$', description: The SHA-256 of the file.}
    OptionalId: {type: [string, 'null'], pattern: '^[0-9a-f]{64}$'}
    NameText: {type: string, pattern: '^[A-Za-z0-9][A-Za-z0-9._-]*$', maxLength: 128, description: Never 64 hex digits.}
    Time: {type: string, format: date-time}
    OptionalTime: {type: [string, 'null'], format: date-time}
    Cursor: {type: [string, 'null'], description: The cursor of the next page; null on the last.}
    State: {type: string, enum: [queued, running, succeeded, failed, cancelled]}
    Code:
      type: string
      description: Stable. More may be added.
      examples:
        [invalid_request, invalid_config, invalid_model, invalid_data, unsupported, data_required, unauthorized,
         idempotency_key_reused, budget_not_met,
         not_found, method_not_allowed, conflict, too_large, unavailable, out_of_memory, disk_full, io_error,
         forbidden, time_limit, queue_full, damaged, uri_failed, worker_crashed, internal]
    Problem:
      type: object
      required: [type, title, status, code, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        code: {$ref: '#/components/schemas/Code'}
        detail: {type: string}
    File:
      type: object
      required: [id, bytes, created_at]
      properties:
        id: {$ref: '#/components/schemas/Id'}
        bytes: {type: integer}
        created_at: {$ref: '#/components/schemas/Time'}
        name: {type: string, description: Only in the answer to an upload with a name.}
        version: {type: integer, description: The version that the name has now.}
    Name:
      type: object
      required: [name, model, version, versions]
      properties:
        name: {$ref: '#/components/schemas/NameText'}
        model: {$ref: '#/components/schemas/Id'}
        version: {type: integer}
        versions:
          type: array
          description: Oldest first, less those whose model has been deleted.
          items:
            type: object
            required: [version, model, created_at]
            properties:
              version: {type: integer}
              model: {$ref: '#/components/schemas/Id'}
              created_at: {$ref: '#/components/schemas/Time'}
    Uri:
      type: object
      description: A file that the service fetches before it answers, from a place that --allow-uri names.
      required: [uri]
      additionalProperties: false
      properties:
        uri: {type: string, description: 'It starts with s3://, https://, http:// or file:///.'}
    DatasetReference:
      oneOf: [{type: [string, 'null'], description: A stored dataset's id.}, {$ref: '#/components/schemas/Uri'}]
    Precision:
      type: string
      enum:
        [auto, int8, int8-dynamic, w8a16, w8, w4, fp8, fp16, bf16, keep, msfp11, msfp12, msfp13, msfp14, msfp15, msfp16,
         mx4, mx6, mx9, mxint8, mxfp8, mxfp6, mxfp4, nvfp4, bfp]
    Activations:
      type: string
      enum: [round, keep]
      description: Whether fp8 and the block formats round both operands of a product (the default), or only weights.
    Bfp:
      type: object
      description: The variant that precision bfp stands for. It has either a type or mantissa_bits.
      additionalProperties: false
      oneOf: [required: [type], required: [mantissa_bits]]
      properties:
        type: {type: string, description: A name of ONNX Runtime's bfp_type., examples: [BFP_1_8_8_16]}
        mantissa_bits: {type: integer, minimum: 1, maximum: 23, description: The sign is not counted.}
        exponent_bits: {type: integer, minimum: 2, maximum: 8, default: 8}
        box_size: {type: integer, minimum: 1, maximum: 4096, default: 16}
        axis:
          type: integer
          description: Boxes run along this axis of every operand. By default it is the one that each layer sums over.
        rounding: {type: string, enum: [nearest_even, nearest_away, toward_zero]}
    Budget:
      type: object
      description: >-
        How much accuracy the result may lose. With precision auto it guides the search, and otherwise it is a gate.
        With no limit in it, or with none at all under auto, min_sqnr_db is 20 and max_kl on class scores is 0.02.
      additionalProperties: false
      properties:
        min_sqnr_db: {type: number}
        min_cosine: {type: number, maximum: 1}
        min_top1_agreement: {type: number, maximum: 1}
        max_kl: {type: number, minimum: 0}
        max_perplexity_ratio: {type: number, minimum: 1}
        max_accuracy_drop: {type: number, minimum: 0, description: 0.01 is one point. It needs labels in the data.}
        outputs:
          type: array
          description: The outputs judged, of which the worst decides. By default the float ones, less key-value caches.
          minItems: 1
          items: {type: string}
    Figures:
      type: object
      description: By the name of each limit that applies. A figure that is not finite is null.
      additionalProperties: {type: [number, 'null']}
    Plan:
      type: object
      description: Each layer's choice. In a config it stands in for the search.
      required: [version, layers]
      additionalProperties: false
      properties:
        version: {type: integer}
        layers:
          type: array
          items:
            type: object
            required: [name, precision]
            properties:
              name: {type: string}
              precision: {$ref: '#/components/schemas/Precision'}
              fitted_as: {type: string, description: What the weights are rounded for if not their precision.}
              group_size: {type: integer, description: Of w4 and of w8 in groups.}
              activations: {$ref: '#/components/schemas/Activations'}
              bfp: {$ref: '#/components/schemas/Bfp'}
              smoothing: {type: number, description: The strength that was found. A replay finds it again.}
    ImageSize:
      description: Pixels, as one side, [height, width], an object with height and width or with edges, or false.
      type: [number, array, object, boolean]
    PerChannel:
      type: [number, array]
      items: {type: number}
    Preprocess:
      type: object
      description: >-
        How images become tensors (docs/images.md). What is in a Hugging Face preprocessor_config.json is accepted here
        too, and as the whole config; a job shows it with these keys.
      properties:
        resize: {$ref: '#/components/schemas/ImageSize'}
        filter: {type: string, enum: [nearest, lanczos, bilinear, bicubic, box, hamming]}
        crop: {$ref: '#/components/schemas/ImageSize'}
        rounding: {type: string, enum: [torchvision, huggingface]}
        scale: {type: number, exclusiveMinimum: 0, maximum: 1}
        mean: {$ref: '#/components/schemas/PerChannel'}
        std: {$ref: '#/components/schemas/PerChannel'}
        channel_order: {type: string, enum: [auto, rgb, bgr, grey, gray]}
        layout: {type: string, enum: [auto, nchw, nhwc, chw, hwc, nhw]}
        assumed:
          type: array
          description: The settings that were filled in with nothing to go by. The report warns of them.
          items: {type: string, enum: [resize, mean, std]}
    Config:
      type: object
      description: Every key is optional. docs/quantizing.md explains them.
      additionalProperties: false
      properties:
        precision: {$ref: '#/components/schemas/Precision'}
        activations: {$ref: '#/components/schemas/Activations'}
        bfp: {$ref: '#/components/schemas/Bfp'}
        budget: {$ref: '#/components/schemas/Budget'}
        optimize: {type: string, enum: [latency, size], description: What the search minimises within the budget.}
        time_limit_s: {type: number, exclusiveMinimum: 0, description: When the search must settle.}
        plan: {$ref: '#/components/schemas/Plan'}
        skip:
          type: array
          description: Techniques to leave out.
          items: {type: string, enum: [smoothing, equalising, compensation, bias-correction, range-search]}
        group_size:
          type: integer
          enum: [16, 32, 64, 128, 256]
          description: The weights that share a scale in w4 (by default 32) and in w8 (by default a whole column).
        layers:
          type: array
          description: Rules for single layers; the last one that matches wins.
          items:
            type: object
            required: [precision]
            anyOf: [required: [match], required: [op]]
            additionalProperties: false
            properties:
              match: {type: string, description: A glob for the node's name.}
              op: {type: string, description: An operator type.}
              precision: {$ref: '#/components/schemas/Precision'}
              activations: {$ref: '#/components/schemas/Activations'}
              bfp: {$ref: '#/components/schemas/Bfp'}
        format: {type: string, enum: [qdq, qoperator, bfp-ops], description: bfp-ops implies target quantd.}
        target: {type: string, enum: [cpu, tensorrt, quantd]}
        calibrator: {type: string, enum: [auto, minmax, percentile, entropy, mse]}
        device: {type: string, enum: [auto, cpu, cuda]}
        rest: {type: string, enum: [keep, fp32, fp16, bf16]}
        batch_size: {type: integer, minimum: 1}
        preprocess: {$ref: '#/components/schemas/Preprocess'}
        external_data: {type: string, enum: [auto, always, never]}
        name: {$ref: '#/components/schemas/NameText', description: To point at the result if the job succeeds.}
        tags: {type: array, items: {type: string}}
        output_uri:
          type: string
          description: >-
            Where to write the model and the report before the job ends: a folder, or a file that ends in .onnx.
            --allow-uri must cover it. A job shows it without its query.
        callback_url:
          type: string
          description: >-
            Where to POST the job once it has ended, at least once, with the headers Quantd-Timestamp and
            Quantd-Signature (docs/uris.md). --allow-uri must cover it. A job shows it without its query.
    Job:
      type: object
      required:
        [id, state, stage, progress, inputs, config, result, error, attempts, created_at, started_at, finished_at]
      properties:
        id: {type: string}
        state: {$ref: '#/components/schemas/State'}
        stage: {type: [string, 'null'], examples: [load, prepare, plan, analyse, search, emit, verify]}
        progress: {type: number, minimum: 0, maximum: 1}
        inputs:
          type: object
          required: [model, calibration, validation]
          properties:
            model: {$ref: '#/components/schemas/Id'}
            calibration: {$ref: '#/components/schemas/OptionalId'}
            validation: {$ref: '#/components/schemas/OptionalId'}
        config: {$ref: '#/components/schemas/Config', description: With its defaults filled in.}
        result:
          type: [object, 'null']
          description: A job that failed only for its budget or its output_uri has one too.
          required: [model, version]
          properties:
            model: {$ref: '#/components/schemas/Id'}
            version: {type: [integer, 'null'], description: 'Of the config''s name; null without one, or if the job failed.'}
        error:
          type: [object, 'null']
          required: [code, detail]
          properties:
            code: {$ref: '#/components/schemas/Code'}
            detail: {type: string}
        attempts: {type: integer}
        created_at: {$ref: '#/components/schemas/Time'}
        started_at: {$ref: '#/components/schemas/OptionalTime'}
        finished_at: {$ref: '#/components/schemas/OptionalTime'}
    Report:
      type: object
      description: docs/report.md explains it.
      required: [size, latency_ms, measured_on, fidelity, layers, warnings]
      properties:
        version: {type: integer, description: Of the report's format.}
        quantd_version: {type: string}
        inputs: {type: object, description: 'The ids of the model and the datasets, as in the job.'}
        config: {$ref: '#/components/schemas/Config'}
        size:
          type: object
          properties:
            source_bytes: {type: integer}
            result_bytes: {type: integer}
            quantized_weights: {type: integer}
            bits_per_weight:
              type: [number, 'null']
              description: What those take in their formats, scales included. The file may need more.
        latency_ms:
          type: [object, 'null']
          properties:
            source: {type: [number, 'null']}
            result: {type: [number, 'null']}
        measured_on: {type: object}
        fidelity:
          type: [object, 'null']
          description: Null if the job had no data.
          properties:
            samples: {type: integer}
            held_out: {type: boolean}
            outputs:
              type: object
              additionalProperties:
                type: object
                properties:
                  sqnr_db: {type: [number, 'null']}
                  cosine: {type: [number, 'null']}
                  top1_agreement: {type: [number, 'null']}
                  kl: {type: [number, 'null']}
        budget:
          type: [object, 'null']
          description: Null if the job had neither a budget nor a search.
          required: [met, limits, values, outputs]
          properties:
            met: {type: boolean}
            limits: {$ref: '#/components/schemas/Figures'}
            values: {$ref: '#/components/schemas/Figures', description: Of the worst output.}
            outputs: {type: array, items: {type: string}}
        search:
          type: [object, 'null']
          description: Null if there was none.
          required: [cut_short, trials]
          properties:
            cut_short: {type: boolean, description: By time_limit_s.}
            trials:
              type: array
              description: The plans that were tried on the calibration samples, in order.
              items:
                type: object
                required: [layers, weight_bytes, latency_ms, samples, values, accepted]
                properties:
                  layers: {type: object, additionalProperties: {type: integer}, description: Counts by precision.}
                  weight_bytes: {type: integer}
                  latency_ms: {type: [number, 'null']}
                  samples: {type: integer}
                  values: {$ref: '#/components/schemas/Figures'}
                  accepted: {type: boolean, description: Whether it was within the budget with room for chance.}
        layers:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              op: {type: string}
              precision: {type: string}
              bits_per_weight: {type: [number, 'null']}
              sqnr_db: {type: [number, 'null']}
              reason: {type: string}
        plan: {$ref: '#/components/schemas/Plan'}
        warnings: {type: array, items: {type: string}}
    Datatype:
      type: string
      examples: [BOOL, UINT8, UINT16, UINT32, UINT64, INT8, INT16, INT32, INT64, FP16, BF16, FP32, FP64]
    Port:
      type: object
      required: [name, datatype, shape]
      properties:
        name: {type: string}
        datatype: {$ref: '#/components/schemas/Datatype'}
        shape: {type: array, items: {type: integer, minimum: -1}, description: A free dimension is -1.}
    Tensor:
      type: object
      required: [name, datatype, shape]
      properties:
        name: {type: string}
        datatype: {$ref: '#/components/schemas/Datatype'}
        shape: {type: array, items: {type: integer, minimum: 0}, maxItems: 8}
        data:
          type: array
          description: Row-major. An input's may be nested. In an output, NaN and the infinities are null.
        parameters:
          type: object
          properties:
            binary_data_size: {type: integer, description: In place of `data`.}
    InferenceRequest:
      type: object
      required: [inputs]
      properties:
        id: {type: string}
        parameters:
          type: object
          properties:
            binary_data_output: {type: boolean}
        inputs: {type: array, items: {$ref: '#/components/schemas/Tensor'}}
        outputs:
          type: array
          description: All of them, if this is absent or empty.
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              parameters:
                type: object
                properties:
                  binary_data: {type: boolean}
    InferenceResponse:
      type: object
      required: [model_name, outputs]
      properties:
        model_name: {type: string}
        model_version: {type: string, description: Absent if the model has no versions.}
        id: {type: string}
        outputs: {type: array, items: {$ref: '#/components/schemas/Tensor'}}
