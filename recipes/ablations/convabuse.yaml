# hf-detect ablate recipes/ablations/convabuse.yaml --output out/convabuse-study --train_file train.jsonl --evaluate_on dev.jsonl
# Measures what soft labels, one joint model, decoding and augmentation each add, against the EXIST paper's recipe.
# First fill the augmentation cache with Apertium's translations: python -m benchmarks.apertium train.jsonl 1 2 3
format_version: 1
task: custom
seeds: [1, 2, 3]
metrics:
  - abusive_icm_soft_norm
  - directness_icm_soft_norm
  - types_icm_soft_norm
  - decoded_abusive_icm_soft_norm
  - decoded_directness_icm_soft_norm
  - decoded_types_icm_soft_norm
  - mean_icm_soft_norm
  - decoded_mean_icm_soft_norm
  - mean_icm_norm
  - decoded_mean_icm_norm
settings:
  config: ../configs/convabuse.yaml
  max_steps: 465  # three epochs without augmentation, so that every variant trains for the same number of steps
  eval_strategy: no
  save_strategy: no
  mlm_model: distilbert/distilroberta-base
  translation_model: apertium-{source}-{target}
variants:
  - name: Default
  - name: Hard labels
    labels: hard
  - name: AEDA
    augment: aeda
  - name: Masked LM
    augment: mlm
  - name: Code-switching
    augment: code_switch
  - name: Back-translation
    augment: back_translation
  # One model for each level of the hierarchy. Those for the lower levels also need the head `abusive`, to answer NO.
  - name: Only abusive
    label_columns: abusive
  - name: Only directness
    label_columns: [abusive, directness]
  - name: Only types
    label_columns: [abusive, types]
  - name: The paper, abusive
    config: ../configs/convabuse-paper.yaml
    max_steps: -1
    label_columns: abusive
  - name: The paper, directness
    config: ../configs/convabuse-paper.yaml
    max_steps: -1
    label_columns: [abusive, directness]
  - name: The paper, types
    config: ../configs/convabuse-paper.yaml
    max_steps: -1
    label_columns: [abusive, types]
