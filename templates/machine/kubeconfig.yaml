apiVersion: v1
kind: Config
current-context: default
contexts:
  - name: default
    context: {cluster: default, user: default}
clusters:
  - name: default
    cluster:
      server: SERVER
      certificate-authority: AUTHORITY
users:
  - name: default
    user:
      client-certificate: CREDENTIAL
      client-key: CREDENTIAL
