FROM python:3.15-slim
COPY . /source
# torch's wheel brings its own CUDA libraries, so one image serves CPU and GPU.
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --create-home keepup && install -d -o keepup /runs /home/keepup/.cache
USER keepup
ENTRYPOINT ["keepup"]
