# Serves an exported model, which is mounted at /model. See docs/serve.md.
FROM python:3.12-slim
COPY requirements-light.txt constraints.txt setup.cfg setup.py README.md /source/
COPY hf_detect /source/hf_detect
RUN pip install --no-cache-dir --constraint /source/constraints.txt --requirement /source/requirements-light.txt \
    && pip install --no-cache-dir --no-deps /source \
    && rm -r /source
USER nobody
EXPOSE 8000
ENTRYPOINT ["hf-detect"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
