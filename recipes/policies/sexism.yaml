# hf-detect label comments.csv --policy recipes/policies/sexism.yaml --generator facebook/bart-large-mnli --output labelled.jsonl
# An example policy with the two classes of EXIST's first subtask. It is model-written, and is not the organisers' guideline.
format_version: 1
text: |
  You label posts from social media for sexism. A post counts if it demeans, stereotypes, threatens or sexualises women
  because they are women, or denies them the rights that men have. It also counts if it reports or condemns such
  behaviour. Rudeness that has nothing to do with anyone's sex does not count, and neither does a mere mention of women.
classes:
  NO: This post is not about sexism.
  YES: This post is sexist towards women.
