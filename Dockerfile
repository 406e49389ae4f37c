# Run make linux first. There is no image to pull, and any builder takes this.
FROM scratch
COPY bin/linux/ca-certificates.crt /etc/ssl/certs/
COPY bin/linux/operator /usr/local/bin/operator
# USER and HOME stand in for /etc/passwd, for the name in audit records.
ENV PATH=/usr/local/bin USER=operator HOME=/
USER 65532:65532
EXPOSE 8080 9090
ENTRYPOINT ["operator"]
CMD ["run"]
