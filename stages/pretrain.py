"""Tune a run if its study asks for that, and pretrain every seed that the store lacks."""

from pathlib import Path

from pipeline.common.files import fresh_folder, link_tree, write_json
from pipeline.config.folders import atomic_folder
from pipeline.config.plans import EvaluatePlan, PretrainPlan, read_compute
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, PretrainPlan)
    output = plan.folders.work / "models" / plan.run
    if not isinstance(plan, PretrainPlan):  # the stage is switched off
        fresh_folder(output)
        return
    from pipeline.jobs.pool import Pool
    from pipeline.launch.run_jobs import TUNING, pretrain_run
    from pipeline.measurements.recorder import Recorder

    # This only names the runs in MLflow, so it is no dependency of the stage.
    evaluation = EvaluatePlan.read(path.with_name(f"{plan.run}.evaluate.json"))
    with Pool(read_compute(plan.profile), plan.threads) as pool:
        scales = zip(plan.at_every_scale(), evaluation.at_every_scale(), strict=True)
        recorder = Recorder.of_stage(plan)
        runs = [pretrain_run(pretraining, of_scale, pool, recorder) for pretraining, of_scale in scales]
    with atomic_folder(output) as folder:
        for pretrained in runs:
            of_run = folder / Path(pretrained.plan.place).relative_to(plan.run)
            for seed, model in pretrained.models.items():
                link_tree(model, of_run / f"seed-{seed}")
            if plan.tuning:
                write_json(of_run / TUNING, pretrained.tuning.model_dump())


if __name__ == "__main__":
    launch(main)
