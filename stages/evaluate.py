"""Tune a run's fine-tuning if its study asks for that, and do every evaluation that the store lacks."""

from pathlib import Path

from pipeline.common.files import fresh_folder, write_json
from pipeline.config.folders import atomic_folder
from pipeline.config.plans import EvaluatePlan, PretrainPlan, read_compute
from pipeline.config.tuning_results import tuning_file
from pipeline.launch.stage import launch, read_plan


def main(path: Path) -> None:
    plan = read_plan(path, EvaluatePlan)
    output = plan.folders.work / "results" / plan.run
    if not isinstance(plan, EvaluatePlan):  # the stage is switched off
        fresh_folder(output)
        return
    from pipeline.evaluation.jobs_of_plan import write_results
    from pipeline.jobs.pool import Pool
    from pipeline.launch.run_jobs import PretrainedRun, evaluate_run
    from pipeline.measurements.recorder import Recorder

    pretraining = PretrainPlan.read(path.with_name(f"{plan.run}.pretrain.json"))
    models = [PretrainedRun.from_output(of_scale) for of_scale in pretraining.at_every_scale()]
    recorder = Recorder.of_stage(plan, f"pretrain@{plan.run}")
    with Pool(read_compute(plan.profile), plan.threads) as pool:
        scales = zip(plan.at_every_scale(), models, strict=True)
        runs = [evaluate_run(of_scale, pretrained, pool, recorder) for of_scale, pretrained in scales]
    with atomic_folder(output) as folder:
        for pretrained, evaluated in zip(models, runs, strict=True):
            of_run = folder / Path(evaluated.plan.place).relative_to(plan.run)
            write_results(evaluated.plan, pretrained.models, evaluated.outputs, of_run)
            tunings = {"pretrain": pretrained.tuning, "finetune": evaluated.tuning}
            for group in plan.tuned:
                write_json(tuning_file(of_run, group), tunings[group].model_dump())


if __name__ == "__main__":
    launch(main)
