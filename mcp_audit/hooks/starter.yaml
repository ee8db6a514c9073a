# A starting point for a coding agent's hook: `mcp-audit hook install --starter` copies it for you to edit.
#
# It objects to little. What it allows still meets the agent's own permission prompts. It keeps credentials
# from being read, and brings in a person for what is hard to take back. The strictest matching rule wins.
version: 1
default: allow

# A command line that cannot be worked out in advance, such as `curl … | sh` or `$TOOL args`.
unclear: ask

rules:
  - id: credentials
    decision: deny
    reason: this file holds credentials
    server: builtin
    path:
      match:
        - ~/.ssh/**
        - ~/.aws/**
        - ~/.azure/**
        - ~/.config/gcloud/**
        - ~/.config/gh/hosts.yml
        - ~/.docker/config.json
        - ~/.git-credentials
        - ~/.gnupg/**
        - ~/.kube/**
        - ~/.netrc
        - ~/.npmrc
        - ~/.pypirc
        - ~/.claude/.credentials.json
        - ~/.codex/auth.json
        - ~/.mcp-audit/state/oauth/**

  - id: project-secrets
    decision: ask
    reason: this file may hold secrets
    server: builtin
    path:
      match: [.env, .env.*, "*.key", "*.p12", id_rsa, id_ed25519]
      except: [.env.example, .env.sample, .env.template]
      # Otherwise every search of a project with a .env would ask. A search can therefore read these.
      searches: false

  - id: outside-the-project
    decision: ask
    reason: it writes outside the project
    server: builtin
    tool: write_file
    path:
      match: ["**"]
      except:
        - ${project}/**
        - /tmp/**
        - /var/folders/**
        - /dev/null
        - ~/AppData/Local/Temp/**
        - ~/.claude/plans/**
        - ~/.claude/projects/**
        - ~/.gemini/antigravity*/**

  - id: destroys-a-disk
    decision: deny
    reason: it would destroy far more than a project
    server: builtin
    command: ["mkfs*", wipefs, rm -r /, rm -r ~, "rm --no-preserve-root"]

  - id: hard-to-take-back
    decision: ask
    reason: it is hard to take back
    risk: high
    server: builtin
    command:
      - sudo
      - doas
      - git push --force
      - git push -f
      - git push --delete
      - git reset --hard
      - git clean -f
      - npm publish
      - cargo publish
      - twine upload
      - uv publish
      - terraform apply
      - terraform destroy
      - kubectl delete
      - crontab

  # A tool that mcp-audit does not know is asked about unless a rule names it. These touch no file and run
  # nothing, or only start a helper whose own calls come through the hook.
  - id: bookkeeping
    decision: allow
    server: builtin
    tool:
      # Claude Code and Cursor
      - Agent
      - AskUserQuestion
      - BashOutput
      - EnterPlanMode
      - ExitPlanMode
      - KillShell
      - Skill
      - Task*
      - Todo*
      - ToolSearch
      - WebSearch
      # Codex
      - request_user_input
      - update_plan
      - "*_agent"
      # Antigravity
      - manage_task
      - search_web
