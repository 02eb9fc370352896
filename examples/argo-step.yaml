# A step for Argo Workflows: it has a service quantize a model, and fails if the result misses its budget.
# The tests run its script against a real service. It has not been run on Argo.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: quantd
spec:
  templates:
    - name: quantize
      inputs:
        parameters:
          - {name: image, value: quantd}
          - {name: server, value: "http://quantd:8080"}
          - {name: config, value: '{"budget": {"min_sqnr_db": 25}}'}
        artifacts:
          - {name: model, path: /work/model.onnx}
          - {name: calibration, path: /work/calibration.npz}
      outputs:
        # A result that misses its budget is kept too. After any other failure there is none.
        artifacts:
          - {name: model, path: /work/result, optional: true}
          - {name: report, path: /work/report.json, optional: true, archive: {none: {}}}
      # A missed budget (3) or wrong usage (2) would only repeat itself.
      retryStrategy:
        limit: "2"
        retryPolicy: Always
        expression: lastRetry.exitCode not in ["2", "3"]
      volumes:
        - {name: work, emptyDir: {}}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      script:
        image: "{{inputs.parameters.image}}"
        command: [sh]
        workingDir: /work
        volumeMounts:
          - {name: work, mountPath: /work}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
        # Parameters come through the environment, so that the shell never reads them as code.
        env:
          - {name: SERVER, value: "{{inputs.parameters.server}}"}
          - {name: CONFIG, value: "{{inputs.parameters.config}}"}
          - name: QUANTD_TOKEN
            valueFrom:
              secretKeyRef: {name: quantd-client, key: token, optional: true}
        # The result is a folder, since a large model has a second file. With exec, the SIGTERM of a stopped workflow
        # reaches quantd, which cancels the job.
        source: |
          set -eu
          mkdir -p result
          exec quantd quantize model.onnx --calibration calibration.npz --config "$CONFIG" \
              --output result/model.onnx --report report.json --server "$SERVER"
