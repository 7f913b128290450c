# Serves an exported model, which is mounted at /model. See docs/serve.md.
# It listens on every address of the container, so it starts only with HF_DETECT_API_KEY or --open_access.
FROM python:3.12-slim
COPY requirements-light.txt constraints.txt setup.cfg setup.py README.md /source/
COPY hf_detect /source/hf_detect
RUN pip install --no-cache-dir --constraint /source/constraints.txt --requirement /source/requirements-light.txt \
    && pip install --no-cache-dir --no-deps /source \
    && rm -r /source
ENV ORT_DISABLE_TELEMETRY=1
USER nobody
EXPOSE 8000
ENTRYPOINT ["hf-detect"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
