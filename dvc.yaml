# No stage lists source files or settings. `plan` writes a file for each stage with its settings and a hash of
# the code that it runs, so the stages between `plan` and `summary` rerun only when that file or an input changes.
params: [params.yaml] # Declared here because, under `plan`, DVC would copy it into dvc.lock after every stage.
vars: [{sweeps: {}}] # so that params.yaml need not have the key

stages:
  plan:
    cmd: python -m stages.plan params.yaml
    always_changed: true
    outs:
      - work/${profile}/plan: {cache: false}

  download:
    foreach: ${studies}
    do:
      cmd: python -m stages.download work/${profile}/plan/${key}.download.json
      deps:
        - work/${profile}/plan/${key}.download.json
      outs:
        - work/${profile}/${key}/corpus
        - work/${profile}/${key}/sources.json

  tasks:
    foreach: ${studies}
    do:
      cmd: python -m stages.tasks work/${profile}/plan/${key}.tasks.json
      deps:
        - work/${profile}/plan/${key}.tasks.json
        - work/${profile}/${key}/corpus
        - work/${profile}/${key}/sources.json
      outs:
        - work/${profile}/${key}/tasks

  tokenizer:
    foreach: ${studies}
    do:
      cmd: python -m stages.tokenizer work/${profile}/plan/${key}.tokenizer.json
      deps:
        - work/${profile}/plan/${key}.tokenizer.json
        - work/${profile}/${key}/corpus
      outs:
        - work/${profile}/${key}/tokenizer

  tokenize:
    foreach: ${studies}
    do:
      cmd: python -m stages.tokenize work/${profile}/plan/${key}.tokenize.json
      deps:
        - work/${profile}/plan/${key}.tokenize.json
        - work/${profile}/${key}/corpus
        - work/${profile}/${key}/tokenizer
      outs:
        - work/${profile}/${key}/tokens

  pretrain:
    foreach: ${runs}
    do:
      cmd: python -m stages.pretrain work/${profile}/plan/${key}.pretrain.json
      deps:
        - work/${profile}/plan/${key}.pretrain.json
        - work/${profile}/${item.study}/tokenizer
        - work/${profile}/${item.study}/tokens
      outs:
        - work/${profile}/${item.study}/models/${key}

  evaluate:
    foreach: ${runs}
    do:
      cmd: python -m stages.evaluate work/${profile}/plan/${key}.evaluate.json
      deps:
        - work/${profile}/plan/${key}.evaluate.json
        - work/${profile}/${item.study}/tokenizer
        - work/${profile}/${item.study}/tokens
        - work/${profile}/${item.study}/models/${key}
        - work/${profile}/${item.study}/tasks
      outs:
        - work/${profile}/${item.study}/results/${key}

  report:
    foreach: ${studies}
    do:
      cmd: python -m stages.report work/${profile}/plan/${key}.report.json
      deps:
        - work/${profile}/plan/${key}.report.json
        - work/${profile}/${key}/results
        - work/${profile}/${key}/sources.json
      outs:
        - reports/${profile}/${key}: {cache: false}
      metrics:
        - reports/${profile}/metrics/${key}.json: {cache: false}
      plots:
        - reports/${profile}/plots/${key}: {cache: false, x: step, y: value}

  sweep:
    foreach: ${sweeps}
    do:
      cmd: python -m stages.sweep work/${profile}/plan/${key}.sweep.json
      deps:
        - work/${profile}/plan/${key}.sweep.json
        - work/${profile}/${item.study}/tokens
        - work/${profile}/${item.study}/tasks
        - work/${profile}/${item.study}/sources.json
        - work/${profile}/${item.study}/results
      outs:
        - work/${profile}/${item.study}/sweeps/${key}
        - reports/${profile}/sweeps/${key}: {cache: false}

  summary: # It summarises whichever reports exist. Keep it last, because DVC takes stages in this file's order.
    cmd: python -m stages.summary work/${profile}/plan/summary.json
    always_changed: true
    deps:
      - work/${profile}/plan/summary.json
    outs:
      - reports/${profile}/README.md: {cache: false, persist: true}
      - reports/${profile}/index.html: {cache: false, persist: true}
      - reports/${profile}/summary: {cache: false, persist: true}
