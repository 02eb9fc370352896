/* How the pool and a job's process talk.
 *
 * The pool makes a folder, writes the order there, and starts `quantd job FOLDER`. The order is
 *     {"parent": PID, "threads": N, "device": NAME, "slot": N, "config": {...},
 *      "memory": BYTES, "loop_trips": N, "log": {"job": ID, "format": N, "level": N},
 *      "model": FILE, "calibration": FILE, "validation": FILE}
 * where a FILE is {"id": ..., "path": ...}, and an input that the job lacks is left out.
 *
 * The process answers on a pipe, with one JSON object a line: any number of
 *     {"stage": ..., "progress": ...}
 * and then one of
 *     {"id": ..., "bytes": ..., "report": TEXT}     the result is in the folder
 *     {"code": ..., "detail": ...}                  the job failed, and would fail again
 * A result that misses its budget also has "shortfall": TEXT. A process that ends with neither message has crashed. */
#ifndef QD_WORKER_PROTOCOL_H
#define QD_WORKER_PROTOCOL_H

#define QD_JOB_COMMAND "job"
#define QD_ORDER_FILE "order.json"
#define QD_RESULT_FILE "model.onnx"

enum {
    QD_PIPE_DESCRIPTOR = 3
};

#endif
