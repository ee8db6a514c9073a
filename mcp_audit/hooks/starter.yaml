# A starting point for a coding agent's hook: `mcp-audit hook install --starter` copies it for you to edit.
# Starter edition: 2
#
# It objects to little. What it allows still meets the agent's own permission prompts. It keeps credentials
# from being read, and brings in a person for what is hard to take back. The strictest matching rule wins.
version: 1
default: allow

# A command line that cannot be worked out in advance, such as `curl … | sh` or `$TOOL args`.
# A rule with `unclear: allow` is not held against an argument that is only known at run time, such as "$branch".
unclear: ask

rules:
  - id: credentials
    decision: deny
    reason: this file holds passwords or keys for your accounts
    server: builtin
    path:
      match:
        - ~/.ssh/**
        - ~/.aws/**
        - ~/.azure/**
        - ~/.cargo/credentials*
        - ~/.config/gcloud/**
        - ~/.config/gh/hosts.yml
        - ~/.docker/config.json
        - ~/.git-credentials
        - ~/.gnupg/**
        - ~/.kube/**
        - ~/.local/share/keyrings/**
        - ~/.my.cnf
        - ~/.netrc
        - ~/.npmrc
        - ~/.password-store/**
        - ~/.pgpass
        - ~/.pypirc
        - ~/.terraform.d/credentials*
        - ~/.vault-token
        - ~/Library/Keychains/**
        - ~/.claude/.credentials.json
        - ~/.codex/auth.json
        - ~/.copilot/config.json
        - ~/.gemini/oauth_creds.json
        - ~/.local/share/opencode/auth.json
        - ~/.mcp-audit/keys/**
        - ~/.mcp-audit/state/oauth/**
      except: [~/.ssh/*.pub, ~/.ssh/known_hosts, "**/keys/*.pub"]

  - id: project-secrets
    decision: ask
    reason: this file may hold secrets, which would go to the model or wherever the command sends them
    server: builtin
    tool: read_file
    path:
      match: [.env, .env.*, "*.key", "*.p12", "*.pfx", id_rsa, id_ecdsa, id_ed25519]
      except: [".env*.example", ".env*.sample", ".env*.template", .env.dist]
      # Otherwise every search of a project with a .env would ask. A search can therefore read these.
      searches: false

  - id: outside-the-project
    decision: ask
    reason: it changes or deletes a file outside the project
    server: builtin
    tool: write_file
    path:
      match: ["**"]
      except:
        - ${project}/**
        - /tmp/**
        - /var/tmp/**
        - /var/folders/**
        - /dev/null
        - ~/.cache/**
        - ~/AppData/Local/Temp/**
        - ~/.claude/plans/**
        - ~/.claude/projects/**
        - ~/.gemini/antigravity*/**
        - ~/.gemini/tmp/**
        - ~/.copilot/session-state/**
        - ~/.local/share/opencode/plans/**

  - id: destroys-a-disk
    decision: deny
    reason: it would erase a disk or your whole home folder
    server: builtin
    unclear: allow
    command:
      - mkfs*
      - wipefs
      - blkdiscard
      - diskutil erase*
      - dd of=/dev/sd*
      - dd of=/dev/nvme*
      - dd of=/dev/disk*
      - rm -r /
      - rm -R /
      - rm --recursive /
      - rm -r ~
      - rm -R ~
      - rm --recursive ~
      - rm --no-preserve-root

  - id: wipes-files
    decision: ask
    reason: it wipes files for good, the whole project, its Git history, or a folder that is not known in advance
    risk: high
    server: builtin
    unclear: allow
    command: [rm -r ., rm -R ., rm -r .git, rm -r */.git, rm -r *$*, rm -r …, shred]

  - id: wipes-a-folder
    decision: ask
    reason: it deletes everything in the folder
    risk: high
    server: builtin
    command: [rm -r, rm -R]
    args:
      command: {regex: '\brm\s+(-\S+\s+)*(\./)?\.?\*(\s|;|&|$)'}

  - id: as-root
    decision: ask
    reason: it runs as the administrator, who can change anything on this machine
    risk: high
    server: builtin
    command: [sudo, doas, pkexec]

  - id: loses-git-history
    decision: ask
    reason: it overwrites or deletes commits, here or on the remote, or throws away uncommitted work
    risk: high
    server: builtin
    unclear: allow
    command:
      match:
        - git push --force
        - git push --force-with-lease
        - git push -f
        - git push +*
        - git push --delete
        - git push -d
        - "git push :*"
        - git push --mirror
        - git push --prune
        - git reset --hard
        - git clean -f
        - git clean --force
        - git checkout .
        - git checkout -f
        - git restore .
        - git stash clear
        - git filter-branch
        - git filter-repo
        - git reflog expire
        - git gc --prune=now
        - git update-ref -d
      except: [git restore --staged ., git clean -n*]

  - id: publishes
    decision: ask
    reason: it publishes or withdraws a release, which cannot be undone
    risk: high
    server: builtin
    unclear: allow
    command:
      match:
        - npm publish
        - npm unpublish
        - pnpm publish
        - yarn publish
        - cargo publish
        - gem push
        - poetry publish
        - twine upload
        - uv publish
      except: ["* publish --dry-run"]

  - id: destroys-a-database
    decision: ask
    reason: it deletes a database or the data in it
    risk: high
    server: builtin
    unclear: allow
    command:
      - dropdb
      - mysqladmin drop
      - "*-cli flushall"
      - "*-cli FLUSHALL"
      - "*-cli flushdb"
      - "*-cli FLUSHDB"
      - "* db:drop"
      - "* db:reset"
      - "* db:wipe"
      - "* migrate:fresh"
      - mix ecto.drop
      - prisma migrate reset
      - prisma --force-reset
      - supabase db reset
      - python* *manage.py flush
      - docker volume rm
      - docker volume prune
      - docker prune --volumes
      - docker compose down -v
      - docker compose down --volumes
      - docker-compose down -v

  - id: destroys-tables
    decision: ask
    reason: it drops or empties a database or a table
    risk: high
    server: builtin
    args:
      command:
        # A database's client with DROP, TRUNCATE or a DELETE that has no WHERE, or one of these piped into it.
        regex: >-
          (?is)\b(psql|mysql|mariadb|sqlite3|sqlcmd|duckdb|mongo|mongosh|clickhouse|cqlsh|bq|d1)\s.*\b(drop\s+(database|schema|table|keyspace)|truncate\s+[\w"]|delete\s+from\s+[\w.]+\s*($|[;"'])|drop(Database)?\(\)|deleteMany\(\{\}\))|\b(drop\s+(database|schema|table)|truncate\s)[^|]*\|.*\b(psql|mysql|mariadb|sqlite3)\b

  - id: changes-the-cloud
    decision: ask
    reason: it changes or deletes cloud resources, a cluster or a hosted repository
    risk: high
    server: builtin
    unclear: allow
    command:
      - terraform apply
      - terraform destroy
      - terraform state rm
      - tofu apply
      - tofu destroy
      - terragrunt apply
      - terragrunt destroy
      - pulumi up
      - pulumi destroy
      - cdk destroy
      - serverless remove
      - kubectl delete
      - kubectl drain
      - helm uninstall
      - helm delete
      - eksctl delete
      - aws delete-*
      - aws terminate-*
      - aws s3 rm
      - aws s3 rb
      - aws s3 sync --delete
      - gcloud delete
      - gcloud storage rm
      - gsutil rm
      - bq rm
      - az delete
      - doctl delete
      - heroku *destroy
      - heroku pg:reset
      - fly* destroy
      - gh repo delete
      - gh release delete
      - gh api DELETE

  - id: changes-the-machine
    decision: ask
    reason: it stops this machine, or replaces the jobs that it runs on a schedule
    risk: high
    server: builtin
    unclear: allow
    command:
      match: [shutdown, reboot, poweroff, halt, crontab]
      except: [crontab -l]
